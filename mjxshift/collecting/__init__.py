"""Records what policies do as a Minari data set."""
