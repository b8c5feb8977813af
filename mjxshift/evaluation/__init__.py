"""Grids, batched rollouts, metrics and result files."""
