action_names: [coast, left_engine, main_engine, right_engine]
