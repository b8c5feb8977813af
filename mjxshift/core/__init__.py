"""What an environment and a task are."""
