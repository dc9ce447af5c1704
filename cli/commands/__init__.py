"""One module a command: it parses, calls the engine and renders."""
