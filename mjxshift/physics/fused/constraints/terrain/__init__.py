"""Contacts with height fields."""
