"""The SQLite store. All of its SQL lives in this package."""
