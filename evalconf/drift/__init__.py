"""Production set against a suite: its failure rates, its docs and its mix of cases."""
