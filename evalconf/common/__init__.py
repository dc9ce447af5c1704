"""Plumbing that every layer shares: errors, hashes, files and users' code."""
