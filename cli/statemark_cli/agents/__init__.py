"""What an interactive coding agent talks to. For headless agents, see `drive`.

`hooks` keeps an agent at its run and away from a person's commands, with `shell` to
find those commands. `mcp_server` offers the operations as tools. `guide` is the manual.
"""
