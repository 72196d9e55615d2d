"""Compare the workflows of two revisions.

`revision` reads the old files from git. `compare` pairs the workflows, lists their `changes`, and
attaches the risks that the runtime's `migration.risk` finds. `comment` formats the result.
"""
