"""A training run: start-up checks, the loop, its logs and its checkpoints."""
