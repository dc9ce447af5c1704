"""The terminal interface. Each page is a thin face on the engine functions that the CLI calls."""

import os

# Textual reads this on import. At its usual 60, a key waits up to two frames for its answer.
os.environ.setdefault("TEXTUAL_FPS", "240")
