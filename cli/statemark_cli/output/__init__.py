"""Turn the operations' JSON documents into text and tables.

Nothing here opens or moves a run. Users' text goes through `printable` or `visible`, so
that a terminal acts on none of it.
"""
