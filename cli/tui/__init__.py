"""The terminal interface. Each page is a thin face on the engine functions that the CLI calls."""
