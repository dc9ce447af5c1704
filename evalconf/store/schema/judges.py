"""Tables for judges: each migration's name, and its SQL."""

MIGRATIONS: dict[str, str] = {
    "create_measurements": """
        -- Of the build and dev piles. Those of the sealed pile are in git.
        CREATE TABLE judge_measurements (
            id INTEGER PRIMARY KEY,
            judge TEXT NOT NULL,
            pile TEXT NOT NULL,
            measurement TEXT NOT NULL
        );
    """,
}
