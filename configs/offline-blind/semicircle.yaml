evaluation: {protocols: [online], splits: [val, test], context_rows: 200}
