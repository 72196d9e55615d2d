"""Turn the operations' JSON documents into text, tables and diagrams.

Nothing here opens or moves a run. Users' text goes through `printable` or `visible`, so
that a terminal acts on none of it.
"""
