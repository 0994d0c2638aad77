"""Each metric: its reduction of one replication, its summary and its Monte Carlo error."""
