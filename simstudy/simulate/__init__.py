"""True values and responses, for any model."""
