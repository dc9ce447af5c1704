"""Tables for traces: each migration's name, and its SQL."""

MIGRATIONS: dict[str, str] = {}
