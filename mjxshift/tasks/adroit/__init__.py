"""The Adroit hand of Gymnasium-Robotics, hosted."""
