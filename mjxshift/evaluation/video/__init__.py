"""Videos of an evaluation's episodes."""
