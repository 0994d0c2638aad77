"""A results folder: Parquet records that are only ever added, and a manifest."""
