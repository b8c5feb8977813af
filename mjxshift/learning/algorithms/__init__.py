"""A module for each learner, and for what several of them share."""
