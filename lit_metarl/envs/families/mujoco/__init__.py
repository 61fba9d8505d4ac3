"""The families that MuJoCo simulates."""
