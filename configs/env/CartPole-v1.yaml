action_names: [left, right]
