# Keeps a checkout's text from being read as a command to the runner, which takes
# `::name` at the start of a line and `##[name]` anywhere in one. Annotations pass.
s/[[:cntrl:]]/ /g
s/##\[/## [/g
/^::(error|warning|notice) /!s/^/statemark: /
