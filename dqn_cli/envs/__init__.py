"""Vector envs that stack frames, reset themselves and can be restored in mid-game."""
