"""All that faces a coding agent: `drive` and its adapters, hooks, MCP and the guides."""
