"""Policies, their files, and the learners."""
