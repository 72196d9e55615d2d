"""The compiler: Markdown in; diagnostics, Python modules and diagrams out.

A `Workspace` finds a project's workflows. `read` turns each file into a `Document`, which
is the runtime's own `Workflow` with source positions. `checks` adds types and diagnostics,
`emit` gives the text of modules and diagrams, and `build` writes the output folder.

`start` and a `compile` with nothing to do must stay quick, so `workspace`, `loader` and
`discovery` import the rest only when they need it. The same goes for each slow library.
"""
