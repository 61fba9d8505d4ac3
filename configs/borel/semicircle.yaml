model: {relabel_for_learner: 0.7, relabel_for_vae: default}
evaluation: {protocols: [online], splits: [val, test], context_rows: 200}
