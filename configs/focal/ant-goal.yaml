extends: humanoid-dir
