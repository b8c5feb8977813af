"""What a policy is, its kinds, its files, and the import of others' policies."""
