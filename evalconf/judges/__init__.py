"""Judges: asking them, and measuring how often they are right."""
