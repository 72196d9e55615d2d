"""Turn a checked workflow into text. Nothing here writes a file or imports the checks.

`module` gives the Python module, with its types from `typed` and its formatting from `layout`.
`stubs` gives an application's handlers class. `picture` decides what a diagram shows, and
`looks` how each kind of step appears. `dot`, `svg` and `mermaid` only spell that in their formats.
"""
