"""Users' Python: loaded only where a spec names it, fingerprinted, and carried to the workers by value."""
