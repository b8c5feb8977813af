"""Methods for robust and constrained policies, each written on the hooks of `Ppo` or `Sac`."""
