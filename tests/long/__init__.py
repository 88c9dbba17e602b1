"""Checks that take too long for CI. Each has a Make target."""
