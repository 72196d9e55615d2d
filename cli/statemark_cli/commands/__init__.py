"""The click commands. Each reads its arguments, calls the service and prints the result."""
