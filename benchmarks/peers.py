"""Our speed beside other libraries', at equal sizes and equal work, on one core and in true fp32.

python3 -m venv .venv/peers && .venv/peers/bin/pip install torch==2.13.0 -r benchmarks/peers.txt
export PYTHONPATH=$(echo $PWD/.venv/lib/*/site-packages):$(echo $PWD/.venv/peers/lib/*/site-packages)
python benchmarks/peers.py [--repeats 3] [--only WORD]

Blocks of ours and theirs take turns, so both meet the same machine. Ours are timed inside an ordinary run with
default settings. Theirs are bare loops, with their defaults otherwise. Both have been compiled, where they can be.
"""

import argparse
import logging
import os
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch
from stopwatch import shipped, spread, timed_fit

from lit_metarl.data import OfflineDataModule, OffPolicyDataModule, write_dataset
from lit_metarl.envs import GymnasiumFamily
from lit_metarl.learners import IQL, TD3BC, SoftActorCritic
from lit_metarl.methods import SAC, OfflineBlind
from lit_metarl.report.metrics import read_rows

#: The cheetah's sizes, with two hidden layers.
OBSERVATION, ACTION, WIDTH, BATCH, ROWS = 17, 6, 256, 256, 20_000
#: A trial's return on the 5×5 grid, whose limit is 37.2.
TARGET = 36


def random_logs(rows, seed=0):
    generator = np.random.default_rng(seed)
    observations = generator.normal(size=(rows + 1, OBSERVATION)).astype("f4")
    return {
        "observation": observations[:-1],
        "action": generator.uniform(-1, 1, (rows, ACTION)).astype("f4"),
        "reward": generator.normal(size=rows).astype("f4"),
        "next_observation": observations[1:],
        "terminated": np.zeros(rows, dtype=bool),
        "truncated": np.arange(rows) % 200 == 199,
    }


# Theirs. Each gives a function that makes so many updates.


def stable_baselines_sac():
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", "HalfCheetah-v5", buffer_size=ROWS, learning_starts=2000, batch_size=BATCH, device="cpu")
    model.learn(2000)
    return lambda updates: model.train(updates, BATCH)


def torchrl_sac():
    from tensordict import TensorDict
    from tensordict.nn import NormalParamExtractor, TensorDictModule
    from torchrl.data import LazyTensorStorage, TensorDictReplayBuffer
    from torchrl.modules import MLP, ProbabilisticActor, TanhNormal, ValueOperator
    from torchrl.objectives import SACLoss, SoftUpdate

    def network(inputs, outputs):
        return MLP(inputs, outputs, num_cells=[WIDTH] * 2, activation_class=torch.nn.ReLU)

    heads = torch.nn.Sequential(network(OBSERVATION, 2 * ACTION), NormalParamExtractor())
    actor = ProbabilisticActor(
        TensorDictModule(heads, ["observation"], ["loc", "scale"]), ["loc", "scale"], distribution_class=TanhNormal
    )
    critic = ValueOperator(network(OBSERVATION + ACTION, 1), ["observation", "action"])
    # Without vmap and with the fused optimiser, which are its faster ways on a CPU.
    loss = SACLoss(actor, critic, target_entropy=-ACTION, loss_function="l2", deactivate_vmap=True)
    loss.make_value_estimator(gamma=0.99)
    optimiser, targets = torch.optim.Adam(loss.parameters(), 3e-4, fused=True), SoftUpdate(loss, tau=0.005)
    logs = TensorDict(random_logs(ROWS), [ROWS])
    following = {"observation": logs["next_observation"], "reward": logs["reward"][:, None]}
    following |= dict.fromkeys(["done", "terminated"], logs["terminated"][:, None])
    buffer = TensorDictReplayBuffer(storage=LazyTensorStorage(ROWS), batch_size=BATCH)
    buffer.extend(logs.select("observation", "action").set("next", TensorDict(following, [ROWS])))

    def train(updates):
        for _ in range(updates):
            losses = loss(buffer.sample())
            optimiser.zero_grad()
            (losses["loss_actor"] + losses["loss_qvalue"] + losses["loss_alpha"]).backward()
            optimiser.step()
            targets.step()

    return train


def d3rlpy_learner(name):
    import d3rlpy
    import structlog

    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.ERROR))
    logs = random_logs(ROWS)
    dataset = d3rlpy.dataset.MDPDataset(
        *(logs[key] for key in ("observation", "action", "reward", "terminated", "truncated"))
    )
    learner = getattr(d3rlpy.algos, name)(batch_size=BATCH).create(device="cpu")
    learner.build_with_dataset(dataset)
    return lambda updates: [learner.update(dataset.sample_transition_batch(BATCH)) for _ in range(updates)]


def sbx_sac(width, steps):
    """Its ordinary loop, which also steps the environment."""
    import jax
    from sbx import SAC

    sizes = {"batch_size": BATCH, "policy_kwargs": {"net_arch": [width] * 2}}
    model = SAC("MlpPolicy", "Pendulum-v1", learning_starts=500, train_freq=steps, gradient_steps=steps, **sizes)
    model.learn(500)
    return lambda updates: jax.block_until_ready(model.learn(updates, reset_num_timesteps=False).policy.qf_state)


def jax_rl2():
    from rl2_jax import training

    networks = training(seed=0)
    return lambda updates: [next(networks) for _ in range(updates)]


# Ours


def our_sac():
    return SAC(standardise=False), OffPolicyDataModule("cheetah", warm_up_steps=2000, updates_per_rollout=10**9)


def our_offline(learner):
    if not os.path.exists("logs"):  # noqa: PTH110
        write_dataset("logs", [random_logs(ROWS // 10, task) for task in range(10)])
    sizes = {"tasks_per_batch": 2, "rows_per_task": BATCH // 2, "context_size": 1}
    return OfflineBlind(learner=learner()), OfflineDataModule("logs", **sizes, cache_dir="cache")


def our_pendulum(width, steps):
    data = OffPolicyDataModule(
        GymnasiumFamily("Pendulum-v1"), warm_up_steps=500, rollout_steps=steps, updates_per_rollout=steps
    )
    return SAC(learner=SoftActorCritic(hidden_sizes=[width] * 2)), data


#: Theirs, ours, the updates in a block, and what is counted per update.
RACES = {
    "RL² frames, JAX": (jax_rl2, lambda: shipped("rl2/grid-5x5"), 25, 128 * 60),
    **{
        f"SAC of width {width}, SBX{words}": (
            partial(sbx_sac, width, steps),
            partial(our_pendulum, width, steps),
            block,
            1,
        )
        for steps, words in ((1, ""), (50, ", by turns of 50 steps and updates"))
        for width, block in ((256, 200), (64, 600))
    },
    "SAC, Stable-Baselines3": (stable_baselines_sac, our_sac, 200, 1),
    "SAC, TorchRL": (torchrl_sac, our_sac, 200, 1),
    "IQL, d3rlpy": (lambda: d3rlpy_learner("IQLConfig"), lambda: our_offline(IQL), 200, 1),
    "TD3+BC, d3rlpy": (lambda: d3rlpy_learner("TD3PlusBCConfig"), lambda: our_offline(TD3BC), 200, 1),
}


def race(train, ours, block, repeats):
    """Their seconds of the processor per update in each block, and ours."""
    theirs = []

    def their_turn():
        started = time.process_time()
        train(block)
        theirs.append((time.process_time() - started) / block)

    blocks, _ = timed_fit(*ours(), block=block, repeats=repeats, between=their_turn)
    return np.array(theirs), np.array([own["processor"] for own in blocks])


def seconds_to_target(command, scores):
    """From the start of a command with an empty cache, until one of `scores()` reaches the target."""
    with TemporaryDirectory() as cache, Path("output").open("w") as output:
        started = time.perf_counter()
        run = subprocess.Popen(
            command, stdout=output, stderr=subprocess.DEVNULL, env=os.environ | {"LIT_METARL_CACHE": cache}
        )
        while run.poll() is None and max(scores(), default=0) < TARGET:
            time.sleep(0.2)
        seconds = time.perf_counter() - started
        run.kill()
        run.wait()
    return seconds if max(scores()) >= TARGET else np.inf


def race_to_target(seed):
    """Both score their greedy policy in all 21 goals after every 50 updates."""
    metrics = Path(f"run-{seed}/metrics.csv")

    def our_scores():
        rows = read_rows(metrics) if metrics.exists() else []
        return [float(score) for row in rows if (score := row.get("online/train/trial_return"))]

    def their_scores():
        return [float(line.split()[1]) for line in Path("output").read_text().splitlines()]

    fit = ["fit", "-c", "rl2/grid-5x5", "--seed_everything", str(seed), "--trainer.default_root_dir", metrics.parent]
    theirs = seconds_to_target([sys.executable, Path(__file__).with_name("rl2_jax.py"), str(seed)], their_scores)
    return theirs, seconds_to_target([sys.executable, "-m", "lit_metarl", *fit], our_scores)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", default="", help="Part of a row's name.")
    options = parser.parse_args()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])  # JAX takes as many threads as it has cores.
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| Per second | Theirs | Ours | Ratio |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, (make, ours, block, counted) in RACES.items():
            if options.only in name:
                (train := make())(min(block, 100))
                theirs, own = race(train, ours, block, options.repeats)
                cells = [f"{np.median(counted / each):,.0f}" for each in (theirs, own)]
                print("|", " | ".join([name, *cells, spread(theirs / own)]), "|", flush=True)
        if options.only in (name := f"Seconds to a return of {TARGET}"):
            theirs, own = np.array([race_to_target(seed) for seed in range(options.repeats)]).T
            print(f"| {name} | {spread(theirs, 0)} | {spread(own, 0)} | {np.median(own) / np.median(theirs):.2f} |")


if __name__ == "__main__":
    main()
