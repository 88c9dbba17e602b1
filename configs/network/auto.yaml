# The agent's preset, or else families.yaml, chooses layers that suit the observations.
