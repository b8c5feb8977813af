"""Records scalar arithmetic and turns it into machine code. Nothing here knows physics."""
