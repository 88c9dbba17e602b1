"""Torsos and outputs of the Q network."""
