"""One replication: generate, fit, align with the truth and record."""
