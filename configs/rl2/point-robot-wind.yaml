model: {encoder: {action_embedding: 8}}
