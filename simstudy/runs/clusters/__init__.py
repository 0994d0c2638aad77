"""Where Dask's workers come from: this machine, a running scheduler, or the jobs of a batch system."""
