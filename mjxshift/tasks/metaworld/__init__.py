"""Meta-World's fifty tasks for the Sawyer arm, a file for each family."""
