"""How the engine's results look in a terminal."""
