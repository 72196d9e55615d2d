"""The files that `statemark init` adds to a repository.

Each `add_…` function records its changes in a `Plan`, which is written only at the end,
so that a refusal leaves nothing behind.
"""
