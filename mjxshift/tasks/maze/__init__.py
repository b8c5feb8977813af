"""Gymnasium-Robotics' point mazes."""
