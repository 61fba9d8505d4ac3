"""Thirteen small problems as people write them: plain Gymnasium environments, each in its own units.

Each has a controller that is `told` a task. Told the true one, it is the upper mark. The task-blind mark is the same
controller, told whichever one task does best in all. General settings are tuned on `TUNING` and never on `UNTOUCHED`.
"""

import math

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete


def clip(value, low, high):
    return min(max(value, low), high)


class Problem(gymnasium.Env):
    """A subclass writes `start`, `move`, `seen` and `told`. A controller is given the flat observation."""

    horizon: int
    #: The lowest and the highest task.
    bounds: tuple

    def set_task(self, task):
        self.task = np.asarray(task).tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.start(self.np_random)
        return self.seen(), {}

    def step(self, action):
        reward, terminated = self.move(np.asarray(action).tolist(), self.np_random)
        return self.seen(), float(reward), terminated, False, {}


def readings(count):
    return Box(-np.inf, np.inf, (count,), np.float64)


# For tuning


class Thermostat(Problem):
    """Heat a room, in kW, to the °C that its occupant likes. A day has 48 steps."""

    horizon, bounds = 48, ([17], [25])
    observation_space, action_space = readings(2), Box(0, 8, (1,))

    def start(self, random):
        self.indoor, self.outdoor = random.uniform(18, 22), random.uniform(0, 12)

    def seen(self):
        return np.array([self.indoor, self.outdoor])

    def move(self, action, random):
        self.indoor += 0.3 * action[0] - 0.06 * (self.indoor - self.outdoor)
        self.outdoor += 0.2 * random.normal()
        return 500 - 20 * abs(self.indoor - self.task[0]), False

    @staticmethod
    def told(task, seen):
        return [(task[0] - seen[0] + 0.06 * (seen[0] - seen[1])) / 0.3]


class Adverts(Problem):
    """Show one of five adverts, each with its own mean takings. There is nothing to observe."""

    horizon, bounds = 10, ([100] * 5, [300] * 5)
    observation_space, action_space = readings(1), Discrete(5)

    def start(self, random):
        pass

    def seen(self):
        return np.zeros(1)

    def move(self, action, random):
        return self.task[action] + 15 * random.normal(), False

    @staticmethod
    def told(task, seen):
        return int(np.argmax(task))


class Beacon(Problem):
    """Find a beacon that lies 1 km away, at a bearing within a half circle. Only the last 300 m pay."""

    horizon, bounds = 40, ([0], [math.pi])
    observation_space, action_space = readings(2), Box(-200, 200, (2,))

    def start(self, random):
        self.east, self.north = 50_000.0, 20_000.0

    def seen(self):
        return np.array([self.east, self.north])

    def move(self, action, random):
        self.east, self.north = self.east + action[0], self.north + action[1]
        return math.hypot(*self.told(self.task, (self.east, self.north))) < 300, False

    @staticmethod
    def told(task, seen):
        return [50_000 + 1000 * math.cos(task[0]) - seen[0], 20_000 + 1000 * math.sin(task[0]) - seen[1]]


class Rover(Problem):
    """Drive to a dock, in mm, with controls that are turned by an unknown angle. Each step costs until it is there."""

    horizon, bounds = 30, ([-math.pi], [math.pi])
    observation_space, action_space = readings(2), Box(-1, 1, (2,))

    def start(self, random):
        bearing = random.uniform(0, 2 * math.pi)
        self.x, self.y = 800 * math.cos(bearing), 800 * math.sin(bearing)

    def seen(self):
        return np.array([self.x, self.y])

    def move(self, action, random):
        cos, sin = math.cos(self.task[0]), math.sin(self.task[0])
        self.x += 100 * (cos * action[0] - sin * action[1])
        self.y += 100 * (sin * action[0] + cos * action[1])
        distance = math.hypot(self.x, self.y)
        return -0.01 - min(distance, 1500) / 1e5, distance < 120

    @staticmethod
    def told(task, seen):
        cos, sin = math.cos(task[0]), math.sin(task[0])
        push = np.array([-cos * seen[0] - sin * seen[1], sin * seen[0] - cos * seen[1]])
        return push / max(abs(push).max(), 100)


class Pole(Problem):
    """Keep a pole up by pushes left or right. The motor has an unknown strength, and may be wired either way."""

    horizon, bounds = 200, ([-1, 6], [1, 14])
    observation_space, action_space = readings(4), Discrete(2)

    def start(self, random):
        self.state = random.uniform(-0.05, 0.05, 4).tolist()

    def seen(self):
        return np.array(self.state)

    def move(self, action, random):
        place, speed, angle, turning = self.state
        push = math.copysign(self.task[1], self.task[0]) * (2 * action - 1)
        swing = 1.5 * (9.8 * math.sin(angle) - math.cos(angle) * push)
        self.state = [place + 0.02 * speed, speed + 0.02 * push, angle + 0.02 * turning, turning + 0.02 * swing]
        return 1, abs(self.state[2]) > 0.25 or abs(self.state[0]) > 2.4

    @staticmethod
    def told(task, seen):
        return int(task[0] * (seen @ [0.02, 0.06, 1, 0.25]) > 0)


class Exits(Problem):
    """Leave a 5×5 hall, whose cell is observed, from its middle. Only one corner has a door, and only leaving pays."""

    horizon, bounds = 20, ([-1, -1], [1, 1])
    observation_space, action_space = Discrete(25), Discrete(4)

    def start(self, random):
        self.row, self.column, self.steps = 2, 2, 0

    def seen(self):
        return 5 * self.row + self.column

    def move(self, action, random):
        down, right = [(1, 0), (-1, 0), (0, 1), (0, -1)][action]
        self.row, self.column = clip(self.row + down, 0, 4), clip(self.column + right, 0, 4)
        self.steps += 1
        left = (self.row, self.column) == (4 * (self.task[0] > 0), 4 * (self.task[1] > 0))
        return left * (1 - self.steps / 25), left

    @staticmethod
    def told(task, seen):
        row = int(seen.argmax()) // 5
        return int(task[0] <= 0) if row != 4 * (task[0] > 0) else 2 + int(task[1] <= 0)


class Pricing(Problem):
    """Set a week's price, given its unit cost. The market's size and the most that anyone would pay are unknown."""

    horizon, bounds = 20, ([800, 30], [1200, 110])
    observation_space, action_space = readings(1), Box(10, 80, (1,))

    def start(self, random):
        self.cost = random.uniform(5, 20)

    def seen(self):
        return np.array([self.cost])

    def move(self, action, random):
        sold = self.task[0] * max(1 - action[0] / self.task[1], 0) * (1 + 0.03 * random.normal())
        profit = sold * (action[0] - self.cost)
        self.start(random)
        return profit, False

    @staticmethod
    def told(task, seen):
        return [(task[1] + seen[0]) / 2]


class Cruise(Problem):
    """Drive over hills at the km/h that the passenger likes. The distance in m is observed too, and is of no use."""

    horizon, bounds = 100, ([40], [130])
    observation_space, action_space = readings(3), Box(-1, 1, (1,))

    def start(self, random):
        self.speed, self.distance, self.phase = random.uniform(60, 100), 0.0, random.uniform(0, 6)

    def seen(self):
        return np.array([self.speed, math.sin(self.phase), self.distance])

    def move(self, action, random):
        self.speed = max(self.speed + 6 * action[0] - 1.5 * math.sin(self.phase) - 0.02 * self.speed, 0)
        self.distance, self.phase = self.distance + self.speed / 3.6, self.phase + 0.1
        return -1e-3 * abs(self.speed - self.task[0]), False

    @staticmethod
    def told(task, seen):
        return [(task[0] - 0.98 * seen[0] + 1.5 * seen[1]) / 6]


class Menu(Problem):
    """Offer one of three dishes to each of four kinds of guest, who tip for the one that they like."""

    horizon, bounds = 16, ([0] * 4, [3] * 4)
    observation_space, action_space = readings(5), Discrete(3)

    def start(self, random):
        self.guest, self.hour = int(4 * random.random()), random.uniform(11, 22)

    def seen(self):
        return np.r_[np.eye(4)[self.guest], self.hour]

    def move(self, action, random):
        paid = 12 + 6 * (action == int(self.task[self.guest])) + random.normal()
        self.start(random)
        return paid, False

    @staticmethod
    def told(task, seen):
        return int(task[seen[:4].argmax()])


# Untouched


class Hover(Problem):
    """Hold a drone at 30 m, by a thrust in N, with an unknown load in kg. Straying by 20 m ends the flight."""

    horizon, bounds = 150, ([1], [4])
    observation_space, action_space = readings(2), Box(0, 60, (1,))

    def start(self, random):
        self.height, self.climb = random.uniform(26, 34), 0.0

    def seen(self):
        return np.array([self.height, self.climb])

    def move(self, action, random):
        self.climb += 0.1 * (action[0] / self.task[0] - 9.8 - 0.5 * self.climb)
        self.height += 0.1 * self.climb
        return max(10 - 2 * abs(self.height - 30), 0) + 1, abs(self.height - 30) > 20

    @staticmethod
    def told(task, seen):
        return [task[0] * (9.8 + 3 * (30 - seen[0]) - 2.5 * seen[1])]


class Antenna(Problem):
    """Turn a dish by 12° at a time. There is a signal only within 20° of the satellite."""

    horizon, bounds = 50, ([-110], [110])
    observation_space, action_space = readings(1), Discrete(3)

    def start(self, random):
        self.angle = random.uniform(-10, 10)

    def seen(self):
        return np.array([self.angle])

    def move(self, action, random):
        self.angle = clip(self.angle + 12 * (action - 1), -130, 130)
        return 40 * (abs(self.angle - self.task[0]) < 20), False

    @staticmethod
    def told(task, seen):
        return 1 + int(np.sign(task[0] - seen[0])) * (abs(task[0] - seen[0]) > 12)


class Sprinkler(Problem):
    """Water ten beds, at distances in m, by a pressure in kPa. The nozzle's reach and the wind are unknown."""

    horizon, bounds = 10, ([0.02, -2], [0.05, 2])
    observation_space, action_space = readings(2), Box(0, 700, (1,))

    def start(self, random):
        self.bed, self.landed = random.uniform(4, 12), 0.0

    def seen(self):
        return np.array([self.bed, self.landed])

    def move(self, action, random):
        self.landed = self.task[0] * action[0] + self.task[1] + 0.05 * random.normal()
        miss, self.bed = abs(self.landed - self.bed), random.uniform(4, 12)
        return -miss, False

    @staticmethod
    def told(task, seen):
        return [(seen[0] - task[1]) / task[0]]


class Helpdesk(Problem):
    """Route each of three kinds of call to one of four desks. Which desk can answer which kind is unknown."""

    horizon, bounds = 25, ([0] * 3, [4] * 3)
    observation_space, action_space = Dict(kind=Discrete(3), waiting=Box(0, 600, (1,), np.float64)), Discrete(4)

    def start(self, random):
        self.kind, self.waiting = int(3 * random.random()), 600 * random.random()

    def seen(self):
        return {"kind": self.kind, "waiting": np.array([self.waiting])}

    def move(self, action, random):
        answered = action == int(self.task[self.kind])
        self.start(random)
        return 0.02 if answered else -0.01, False

    @staticmethod
    def told(task, seen):
        return int(task[seen[:3].argmax()])


TUNING = (Thermostat, Adverts, Beacon, Rover, Pole, Exits, Pricing, Cruise, Menu)
UNTOUCHED = (Hover, Antenna, Sprinkler, Helpdesk)
PROBLEMS = {problem.__name__.lower(): problem for problem in (*TUNING, *UNTOUCHED)}


class InOtherUnits(gymnasium.Wrapper):
    """A problem with its observations flattened, multiplied and shifted, and its rewards multiplied."""

    def __init__(self, problem, observations, shift, rewards):
        super().__init__(gymnasium.wrappers.FlattenObservation(PROBLEMS[problem]()))
        self.observation_space = readings(self.observation_space.shape[0])
        self.factor, self.shift, self.reward_factor = observations, shift, rewards

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        return self.factor * (observation + self.shift), info

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return self.factor * (observation + self.shift), self.reward_factor * reward, *rest
