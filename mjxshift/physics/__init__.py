"""Three physics engines behind one interface."""
