"""Each operation, written once for the command line, MCP, the hooks and `drive`."""
