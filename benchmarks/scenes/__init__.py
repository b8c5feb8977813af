"""The models of the physics benchmark, and states that they visit in C MuJoCo. See `catalog`."""
