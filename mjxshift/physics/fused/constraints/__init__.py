"""Contacts, limits and friction loss, and the solver that enforces them."""
