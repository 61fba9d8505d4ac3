evaluation: {protocols: [non_prior, offline], splits: [val, test], context_rows: 200}
