"""Snapshots of a collection, and the quality gate that decides which one is live."""
