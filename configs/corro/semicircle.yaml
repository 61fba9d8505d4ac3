model: {next_observation_in_context: false}
evaluation: {protocols: [offline, non_prior], splits: [val, test], context_rows: 200}
