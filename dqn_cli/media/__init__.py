"""Showing frames in a window or a video file."""
