"""Reading shell and Python scripts, and placing values in them."""
