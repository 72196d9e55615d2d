"""The files that `statemark init` adds to a repository."""
