data: {episodes: 4}
