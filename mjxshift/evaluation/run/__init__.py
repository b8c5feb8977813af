"""Plans a grid's episodes and simulates them."""
