"""Fits in batches, each batch in a supervised process, on this machine or through Dask."""
