"""The movement-primitive variants of tasks: their ids, and what a task tells a black box."""
