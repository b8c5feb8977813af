"""From the rows of the constraints to the acceleration."""
