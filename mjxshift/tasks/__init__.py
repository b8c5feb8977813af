"""The tasks: one folder per suite, whose `ids` module lists them without loading JAX."""
