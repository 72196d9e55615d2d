"""The `statemark` command: a thin layer on the compiler and the runtime.

`main` finds a command in `commands/`, which calls an operation in `service/` and prints
its JSON document through `output/`. `agents/` and `drive/` use the same operations.

An agent starts a new process for every step, so imports are lazy at a few doors: a
command's module, the compiler, an extra, and libraries that a step does not need.
"""
