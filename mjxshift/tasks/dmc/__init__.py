"""The DeepMind Control suite: thirteen native domains, and a host for the others."""
