"""Poses, inertia and every force that needs no solver."""
