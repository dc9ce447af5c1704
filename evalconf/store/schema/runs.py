"""Tables for runs: each migration's name, and its SQL."""

MIGRATIONS: dict[str, str] = {}
