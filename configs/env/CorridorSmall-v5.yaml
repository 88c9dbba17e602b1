action_names: [left, down, right, up, stay]
