"""The learners' networks, action spaces, running statistics and optimiser."""
