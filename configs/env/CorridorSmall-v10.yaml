action_names: [left, down, right, up, stay1, stay2, stay3, stay4, stay5, stay6]
