"""A file for each kind of step: its fields, its transitions and its rule of running.

Generated modules build these classes, so their fields can only grow. `output` is the smallest.
"""
