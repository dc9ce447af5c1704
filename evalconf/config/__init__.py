"""evals.yaml: its schema, and loading it into a project."""
