"""Engines that fit any model through its contract."""
