"""Writes buildings.csv: made-up logs of heating in 60 buildings, whose occupants each like another temperature.

The controller knows that temperature, but acts at random half of the time. Comfort falls with the distance from it.
"""

import csv
import random
from pathlib import Path

draw = random.Random(0)
with Path("buildings.csv").open("w", newline="") as file:
    table = csv.writer(file)
    table.writerow(["Building", "Day", "Hour", "Indoor", "Outdoor", "Heater", "Comfort"])
    for building in range(1, 61):
        liked = draw.uniform(17, 25)
        for day in range(1, 15):
            indoor, outdoor = draw.uniform(18, 22), draw.uniform(0, 12)
            for hour in range(24):
                loss = 0.06 * (indoor - outdoor)
                needed = min(max((liked - indoor + loss) / 0.3, 0), 8)
                heater = draw.choice([needed, draw.uniform(0, 8)])
                after = indoor + 0.3 * heater - loss
                numbers = indoor, outdoor, heater, 100 - 10 * abs(after - liked)
                table.writerow([f"Block {building}", day, hour, *(round(number, 2) for number in numbers)])
                indoor, outdoor = after, outdoor + draw.gauss(0, 0.3)
