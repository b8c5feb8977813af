"""Finished episodes, their metrics and their files."""
