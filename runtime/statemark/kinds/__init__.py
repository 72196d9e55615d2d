"""The kinds of step. Each file has one kind's fields, its edges and its rule of running."""
