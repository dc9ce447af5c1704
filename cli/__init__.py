"""The command line, the TUI and the HTTP server."""
