"""Training: the learners, their experience, and a run's folder."""
