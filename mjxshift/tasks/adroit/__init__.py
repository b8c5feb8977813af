"""The Adroit hand of Gymnasium-Robotics."""
