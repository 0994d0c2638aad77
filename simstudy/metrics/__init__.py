"""Each metric in one place: its settings, what it needs, its reduction of a replication, and its summary.

A worker reduces a `Trial`, which is one fit beside its truth, to a `Record`. What the record holds beyond the estimates
is decided by the study's `Need`s. A `Metric` later turns an `Outcome`, which is all of a fit's records in a cell, into
rows of the summary. `catalogue.py` finds the metrics and needs in this package's files, so a new one is one new file.
"""
