"""Shell and Python scripts: parsing them, placing values in them, and checking them."""
