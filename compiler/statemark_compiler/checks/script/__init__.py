"""What a script does with its values and its failures."""
