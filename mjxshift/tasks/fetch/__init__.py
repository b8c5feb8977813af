"""The Fetch arm of Gymnasium-Robotics: four tasks with goals, for hindsight replay."""
