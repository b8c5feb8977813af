"""Why an edit of an entity does nothing, or not what its parameter's name says."""
