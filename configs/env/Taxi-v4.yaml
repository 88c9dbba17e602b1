action_names: [south, north, east, west, pick_up, drop_off]
