"""The peer of `rl2/grid-5x5` in JAX: the same networks, batches and schedules, with a whole update as one program.

python benchmarks/rl2_jax.py [SEED]

It prints the greedy policy's trial return every 50 updates, and neither logs nor saves anything else.
Shapes: N trials, T steps of a trial, H hidden size.
"""

import sys
from itertools import product
from typing import NamedTuple

import jax
import optax
from jax import lax, nn, random
from jax import numpy as jnp

SIDE, HORIZON, EPISODES, N, H = 5, 15, 4, 128, 64
T, EPOCHS, MINIBATCHES, UPDATES = HORIZON * EPISODES, 2, 4, 400
DISCOUNT, GAE_LAMBDA, CLIP, ENTROPY_WEIGHT, LEARNING_RATE = 0.95, 0.9, 0.2, 0.1, 3e-3


def _inside(coordinate):
    return min(max(coordinate, 0), SIDE - 1)


MOVES = (0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)
CELLS = list(product(range(SIDE), repeat=2))
GOALS = jnp.array([index for index, cell in enumerate(CELLS) if max(cell) >= 2])
#: (cells, actions): where each action leads.
LEADS_TO = jnp.array([[_inside(x + dx) * SIDE + _inside(y + dy) for dx, dy in MOVES] for x, y in CELLS])
SIZES = {
    "pay": (1, 8),
    "into_lstm": (len(CELLS) + 1 + 8, 4 * H),
    "within_lstm": (H, 4 * H),
    "belief": (H, 64),
    "place": (len(CELLS), 32),
    "policy_hidden": (96, 64),
    "policy": (64, 5),
    "value_hidden": (98, 64),
    "value": (64, 1),
}


class Steps(NamedTuple):
    """(T, N) each."""

    cell: jax.Array
    action: jax.Array
    next_cell: jax.Array
    reward: jax.Array
    log_prob: jax.Array
    value: jax.Array


def decayed(update):
    return jnp.maximum(1 - update / UPDATES, 0.02)


ADAM = optax.chain(
    optax.clip_by_global_norm(0.5), optax.adam(lambda step: LEARNING_RATE * decayed(step // (EPOCHS * MINIBATCHES)))
)


def new_network(key):
    def layer(name, key):
        gain = {"policy": 0.01, "policy_hidden": 2**0.5, "value_hidden": 2**0.5}.get(name, 1)
        return {"w": nn.initializers.orthogonal(gain)(key, SIZES[name]), "b": jnp.zeros(SIZES[name][1])}

    network = {name: layer(name, own) for name, own in zip(SIZES, random.split(key, len(SIZES)), strict=True)}
    scales = jnp.log(jnp.linspace(1, T - 1, H))  # As ours, forget gates start with many time scales.
    network["into_lstm"]["b"] = jnp.concatenate([-scales, scales, jnp.zeros(2 * H)])
    return network


def through(layer, inputs):
    return inputs @ layer["w"] + layer["b"]


def gate_inputs(network, next_cell, reward, time):
    last = jnp.broadcast_to(time % HORIZON == HORIZON - 1, reward.shape)[..., None]
    parts = nn.one_hot(next_cell, len(CELLS)), last, nn.relu(through(network["pay"], reward[..., None]))
    return through(network["into_lstm"], jnp.concatenate(parts, axis=-1))


def lstm(network, state, inputs):
    i, f, g, o = jnp.split(inputs + through(network["within_lstm"], state[0]), 4, axis=-1)
    memory = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * jnp.tanh(g)
    return nn.sigmoid(o) * jnp.tanh(memory), memory


def policy_and_value(network, hidden, cell, time):
    place = nn.relu(through(network["place"], nn.one_hot(cell, len(CELLS))))
    features = jnp.concatenate([place, through(network["belief"], hidden)], axis=-1)
    clock = [jnp.broadcast_to(4 * part - 2, cell.shape)[..., None] for part in (time % HORIZON / HORIZON, time / T)]
    logits = through(network["policy"], nn.relu(through(network["policy_hidden"], features)))
    hidden = nn.relu(through(network["value_hidden"], jnp.concatenate([features, *clock], axis=-1)))
    return nn.log_softmax(logits), through(network["value"], hidden)[..., 0]


def of_action(log_probs, action):
    return jnp.take_along_axis(log_probs, action[..., None], axis=-1)[..., 0]


def play(network, goals, noise):
    """`noise` is (T, N, actions) Gumbel noise, or zeros for the greedy policy."""

    def step(carry, now):
        (cell, state), (time, noise) = carry, now
        log_probs, value = policy_and_value(network, state[0], cell, time)
        action = (log_probs + noise).argmax(axis=-1)
        reward = jnp.where((next_cell := LEADS_TO[cell, action]) == goals, 1, -0.1)
        state = lstm(network, state, gate_inputs(network, next_cell, reward, time))
        taken = Steps(cell, action, next_cell, reward, of_action(log_probs, action), value)
        return (next_cell * (time % HORIZON < HORIZON - 1), state), taken

    return lax.scan(step, (jnp.zeros_like(goals), (jnp.zeros((len(goals), H)),) * 2), (jnp.arange(T), noise))[1]


def discounted(terms, factor):
    return lax.scan(lambda later, term: (term + factor * later,) * 2, jnp.zeros(N), terms, reverse=True)[1]


def ppo_loss(network, steps, advantage, target, entropy_weight):
    time, blank = jnp.arange(T)[:, None], (jnp.zeros((N // MINIBATCHES, H)),) * 2
    inputs = gate_inputs(network, steps.next_cell, steps.reward, time)
    _, before = lax.scan(lambda state, now: (lstm(network, state, now), state[0]), blank, inputs)
    log_probs, value = policy_and_value(network, before, steps.cell, time)
    ratio = jnp.exp(of_action(log_probs, steps.action) - steps.log_prob)
    surrogate = jnp.minimum(advantage * ratio, advantage * jnp.clip(ratio, 1 - CLIP, 1 + CLIP))
    entropy = -jnp.sum(log_probs * jnp.exp(log_probs), axis=-1)
    return jnp.mean(optax.huber_loss(value, target) / 4 - surrogate - entropy_weight * entropy)


@jax.jit
def update(learner, number, key):
    for_goals, for_actions, for_order = random.split(random.fold_in(key, number), 3)
    steps = play(learner[0], random.choice(for_goals, GOALS, [N]), random.gumbel(for_actions, (T, N, 5)))
    reward = steps.reward / (discounted(steps.reward, DISCOUNT).std() + 1e-4)
    errors = reward + DISCOUNT * jnp.pad(steps.value[1:], ((0, 1), (0, 0))) - steps.value
    advantage = discounted(errors, DISCOUNT * GAE_LAMBDA)
    batch = steps, (advantage - advantage.mean()) / (advantage.std() + 1e-5), advantage + steps.value

    def learn(learner, trials):
        part = jax.tree.map(lambda array: array[:, trials], batch)
        change, moments = ADAM.update(
            jax.grad(ppo_loss)(learner[0], *part, ENTROPY_WEIGHT * decayed(number)), learner[1]
        )
        return (optax.apply_updates(learner[0], change), moments), None

    order = random.permutation(for_order, jnp.tile(jnp.arange(N), (EPOCHS, 1)), axis=1, independent=True)
    return lax.scan(learn, learner, order.reshape(EPOCHS * MINIBATCHES, -1))[0]


@jax.jit
def greedy_return(network):
    return play(network, GOALS, jnp.zeros((T, len(GOALS), 5))).reward.sum(axis=0).mean()


def training(seed):
    """Yields the network after each update."""
    for_weights, key = random.split(random.key(seed))
    learner = (network := jax.jit(new_network)(for_weights)), ADAM.init(network)
    for number in range(10**9):
        yield (learner := jax.block_until_ready(update(learner, number, key)))[0]


if __name__ == "__main__":
    for done, network in zip(range(1, UPDATES + 1), training(int(*sys.argv[1:] or [0])), strict=False):
        if done % 50 == 0:
            print(done, float(greedy_return(network)), flush=True)
