"""The conditions that a policy is run in, and the files that list them."""
