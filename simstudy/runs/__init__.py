"""Runs of a study: one replication, the store of records, and batches on Dask and clusters."""
