evaluation: {repeats: default}
