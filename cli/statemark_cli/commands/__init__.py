"""The click commands, in a file for each topic.

Each reads its arguments, calls an operation in `service`, prints the result and returns
its exit code. It refuses by raising `Refused`. To add one, list it in `main.py`.
"""
