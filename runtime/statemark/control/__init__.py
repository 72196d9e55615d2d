"""What people do to a run, other than answer its steps."""
