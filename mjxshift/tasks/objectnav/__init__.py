"""Finding an object in a generated flat, from pixels."""
