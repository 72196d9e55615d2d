"""Each operation, written once for the command line, MCP, the hooks and `drive`.

An operation takes `Settings`, which finds the project and a `Backend` (`local` or
`temporal`), and returns a run or a JSON document. `operations` has those on runs and
`workflows` those on sources. `log` interprets a run's events for the reports.
"""
