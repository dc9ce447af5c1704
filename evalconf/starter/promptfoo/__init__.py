"""Converting a promptfoo configuration."""
