"""Scores and information at given item parameters."""
