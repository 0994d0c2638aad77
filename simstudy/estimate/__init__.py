"""Estimators, which fit any item model through its curves."""
