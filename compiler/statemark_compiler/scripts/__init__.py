"""Parse shell and Python scripts, quote the values in them, and check them.

`shell_parser` is the one reader of shell, and gives a `shell_tree`. `strict_shell` rewrites a
script to stop at its first failure. The other modules read the tree, or Python's, for mistakes.
"""
