action_names: [negative_torque, no_torque, positive_torque]
