"""Pictures of an episode: batched pixels in JAX, and frames for people to watch."""
