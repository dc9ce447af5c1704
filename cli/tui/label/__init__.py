"""Labelling a judge's drafts."""
