"""Text, JSON and tables. Nothing here opens or moves a run."""
