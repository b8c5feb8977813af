"""How a policy does over a grid, and all that is made of the episodes."""
