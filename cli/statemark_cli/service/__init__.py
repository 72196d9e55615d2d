"""Each operation, written once for the command line, MCP, the hooks, the page and `drive`.

An operation takes `Settings`, which finds the project and a `Backend` (`local` or
`temporal`), and returns a run or a JSON document. `operations` has those on runs,
`stops` those for a person and `workflows` those on sources. `log` reads a run's events
into visits, on which `report` and `diagrams` build.
"""
