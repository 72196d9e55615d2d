"""What a workflow is made of. Nothing here runs one."""
