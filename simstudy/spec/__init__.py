"""From YAML or a dictionary to a validated study and its cells."""
