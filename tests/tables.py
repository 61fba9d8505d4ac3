"""A small table of buildings, and ways to save it."""

import csv
import io
from pathlib import Path

import numpy as np

COLUMNS = {
    "task": "Building",
    "episode": "Day",
    "time": "When",
    "observation": ["Indoor", "Weather"],
    "action": "Heater",
    "reward": "Comfort",
}
HEADER = ["Building", "Day", "When", "Indoor", "Weather", "Heater", "Comfort", "Note"]
POWER = {"off": 0.0, "low": 1.0, "high": 2.0}


def building_rows(names=tuple(f"B{index}" for index in range(1, 11)), days=3, hours=4, *, labels=False, seed=0):
    """Each building likes another temperature. The heater is in kW, or has labels."""
    generator, rows = np.random.default_rng(seed), []
    for index, name in enumerate(names):
        for day in range(days):
            indoor = generator.uniform(19, 21)
            for hour in range(hours):
                heater = str(generator.choice(list(POWER))) if labels else round(generator.uniform(0, 2), 2)
                after, weather = indoor + POWER.get(heater, heater) - 1, str(generator.choice(["sun", "rain"]))
                comfort = round(1200 - 100 * abs(after - 18.5 - index % 4), 2)
                rows.append(
                    [name, day, f"2024-01-{11 + day} {8 + hour:02}:00", round(indoor, 2), weather, heater, comfort, "-"]
                )
                indoor = after
    return rows


def as_text(rows, header=HEADER, **dialect):
    csv.writer(text := io.StringIO(), **{"lineterminator": "\n"} | dialect).writerows([header, *rows])
    return text.getvalue()


def write_table(rows=None, path="logs.csv", header=HEADER):
    Path(path).write_text(as_text(building_rows() if rows is None else rows, header))
    return Path(path)
