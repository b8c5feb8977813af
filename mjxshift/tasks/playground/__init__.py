"""MuJoCo Playground's environments, run by their own code on this library's physics."""
