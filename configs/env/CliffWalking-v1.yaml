action_names: [up, right, down, left]
