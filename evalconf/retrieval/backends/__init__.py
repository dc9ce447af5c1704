"""Where snapshots are indexed, searched and made live."""
