action_names: [left, coast, right]
