"""Gymnasium and Stable-Baselines3."""
