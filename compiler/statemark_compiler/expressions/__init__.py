"""Parse expressions, infer their types and write them as Python.

An expression is a subset of Python, parsed by libcst. `Inference` walks it twice: in `parse`,
to find the values that it reads, and in `infer`, once their types are known. `types` has
the rules of the operators, and `literals` is the only way that users' text enters a module.
"""
