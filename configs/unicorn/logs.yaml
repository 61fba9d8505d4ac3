# For logs that come with no simulator, the general settings need no change. Give --data.data_dir.
