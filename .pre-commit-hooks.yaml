# Each hook looks at the whole project on every commit: an included file can have
# any name, and pre-commit does not pass the names of deleted files.
- id: statemark-check
  name: statemark check
  description: Report the mistakes in the workflows.
  entry: statemark check
  language: python
  pass_filenames: false
  always_run: true
- id: statemark-drift
  name: statemark compile --check
  description: Fail if the generated files don't match the workflows, or are untracked.
  entry: statemark compile --check --tracked
  language: python
  pass_filenames: false
  always_run: true
- id: statemark-compile
  name: statemark compile
  description: Bring the generated files up to date, and fail while any is untracked.
  entry: statemark compile --tracked
  language: python
  pass_filenames: false
  always_run: true
