"""Expressions: parsing them, finding their types and writing them as Python."""
