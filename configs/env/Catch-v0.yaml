action_names: [left, stay, right]
