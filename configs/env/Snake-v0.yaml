action_names: [up, down, left, right, straight]
