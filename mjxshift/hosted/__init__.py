"""The Python loop that runs the shifts' hooks around a foreign environment."""
