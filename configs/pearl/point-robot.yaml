model: {next_observation_in_context: default}
