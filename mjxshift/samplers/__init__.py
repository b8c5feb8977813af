"""Task samplers: starts and conditions to range over, in training and in evaluation."""
