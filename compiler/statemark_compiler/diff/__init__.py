"""Comparing the machines of two revisions."""
