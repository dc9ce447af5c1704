"""Pinned LLM evals. What this module exports is the public API; all else is internal."""

__version__ = "0.1.0"
