"""Planning, caching and writing the output folder."""
