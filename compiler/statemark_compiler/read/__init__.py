"""Read a Markdown file into a `Document`.

`workflow.read_workflow` runs the stages. `template` expands Jinja, `sections` cuts the text at
its headings, and `config` parses each config block. `plain` then fills in the keys that a plain
workflow leaves out, so that `section_reader` and `steps` read both forms alike.

A mistake is reported and reading goes on, so that each mistake gives one diagnostic.
"""
