"""Find the missing fits and run them in batches, in this process or on Dask."""
