"""evals.lock: what is pinned, and what has moved."""
