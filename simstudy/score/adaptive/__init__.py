"""Adaptive tests, replayed on a matrix that holds the responses to a whole bank."""
