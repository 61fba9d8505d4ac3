"""Logs of the cart as a laboratory might keep them, with NumPy alone: in millimetres and millinewtons."""

from pathlib import Path

import numpy as np

generator = np.random.default_rng(0)
for task, goal in enumerate(range(-1000, 1001, 100)):
    folder = Path("data", "cart-logs", f"goal_idx{task}")
    folder.mkdir(parents=True)
    for episode in range(50):
        position, speed, rows = generator.uniform(-500, 500), 0.0, []
        for _ in range(20):
            force = np.clip(5 * (goal - position) - 6 * speed + generator.normal(0, 400), -1000, 1000)
            new_speed = 0.7 * speed + 0.1 * force
            rows.append([position, speed, force, -abs(position + new_speed - goal), position + new_speed, new_speed])
            position, speed = position + new_speed, new_speed
        np.save(folder / f"trj_evalsample{episode}_step0.npy", rows)
