"""`make bench`: speed and memory, side by side with Stable-Baselines3."""
