action_names: [stick, hit]
