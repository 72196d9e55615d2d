"""Expanding a file's Jinja, with a map back to the author's lines."""
