"""The `statemark` command: a thin layer on the compiler and the runtime.

`main` finds a command in `commands/`, which calls an operation in `service/` and prints
its JSON document through `output/`. `agents/`, `drive/` and `ui/` use the same operations.

An agent starts a new process for every step. So an import stands inside a function if it
is slow and a step can do without it, or if it needs an extra or POSIX and `--help` can't have those.
"""
