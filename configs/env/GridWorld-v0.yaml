action_names: [right, left, down, up]
