"""The `statemark` command: a thin layer on the compiler and the runtime."""
