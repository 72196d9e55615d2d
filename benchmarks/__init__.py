"""Measurements whose figures are in docs/."""
