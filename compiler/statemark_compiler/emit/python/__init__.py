"""A workflow as Python: its module, and an application's handlers class."""
