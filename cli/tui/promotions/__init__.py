"""Gating, approving and rolling back snapshots."""
