"""The HTTP face of collections: search, promotion and rollback."""
