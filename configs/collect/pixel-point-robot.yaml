episodes: 10
