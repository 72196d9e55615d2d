"""`statemark drive`: a headless agent answers a run's steps.

`loop` runs the run with handlers from `attempts`, which checks the `limits`, takes an agent
and its conversation from `roles`, and builds a `Task`. An adapter (`adapters`, `claude`,
`codex`) turns that into a command line and reads the answer back. `launcher` owns the
process, and `watchdog` ends it if `drive` is killed. Importing these needs POSIX.
"""
