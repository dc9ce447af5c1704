"""Tables for judges: each migration's name, and its SQL."""

MIGRATIONS: dict[str, str] = {}
