"""Stepping through a run's failures."""
