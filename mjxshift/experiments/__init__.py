"""Training as a study: runs that are watched, many seeds, and benchmarks of methods by tasks."""
