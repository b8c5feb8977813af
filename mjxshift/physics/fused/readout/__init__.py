"""What a kernel can return besides the state: derived fields, sensors and constants."""
