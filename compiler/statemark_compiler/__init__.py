"""The compiler: Markdown in; diagnostics, Python modules and diagrams out.

Importing this package is cheap. Each library is imported by the module that needs it.
"""
