"""From whatever names a task and its shifts to an environment."""
