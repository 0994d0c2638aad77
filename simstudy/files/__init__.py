"""Users' data and parameter files."""
