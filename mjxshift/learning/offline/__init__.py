"""The learners that take a data set instead of a simulator, and how they read it."""
