"""Our speed beside other libraries', at equal network sizes, batch sizes and threads, in true fp32.

pip install --no-deps -r benchmarks/peers.txt
python benchmarks/peers.py [--threads 1] [--repeats 7]

Blocks of ours and theirs take turns, so both meet the same machine. Ours are timed inside an ordinary run. Theirs
are bare loops of sampling and updating, with their defaults otherwise.
"""

import argparse
import logging
import os
import time
import warnings
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np
import torch
from stopwatch import spread, timed_fit

from lit_metarl.callbacks import Graphs
from lit_metarl.data import OfflineDataModule, OffPolicyDataModule, OnPolicyDataModule, write_dataset
from lit_metarl.learners import IQL, PPO, TD3BC
from lit_metarl.methods import RL2, SAC, OfflineBlind
from lit_metarl.nn import LSTM, ActorCritic, TrialEncoder

#: The cheetah's sizes, with two hidden layers.
OBSERVATION, ACTION, WIDTH, BATCH, ROWS = 17, 6, 256, 256, 20_000
#: For the recurrent agents: the sizes of `rl2/semicircle`.
EPISODES, HORIZON, MEMORY, EPOCHS, PER_MINIBATCH = 2, 20, 64, 2, 16


def random_logs(rows):
    generator = np.random.default_rng(0)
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


class SemicircleTrial(gymnasium.Env):
    """In plain NumPy. One of its episodes is a whole trial, and it shows the last action and reward, as RL² needs."""

    observation_space, action_space = gymnasium.spaces.Box(-9, 9, (6,)), gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        angle = self.np_random.uniform(0, np.pi)
        self.goal, self.position, self.steps = np.array([np.cos(angle), np.sin(angle)]), np.zeros(2), 0
        return np.zeros(6, np.float32), {}

    def step(self, action):
        self.position, self.steps = self.position + 0.1 * action, self.steps + 1
        reward, ended = -float(np.hypot(*(self.position - self.goal))), self.steps % HORIZON == 0
        self.position *= not ended
        seen = np.array([*self.position, *action, reward, ended], np.float32)
        return seen, reward, self.steps == EPISODES * HORIZON, False, {}


def recurrent_ppo(environments):
    from sb3_contrib import RecurrentPPO
    from stable_baselines3.common.vec_env import DummyVecEnv

    steps = EPISODES * HORIZON
    # One memory for the actor and the critic, as ours has.
    networks = {"lstm_hidden_size": MEMORY, "net_arch": [MEMORY], "shared_lstm": True, "enable_critic_lstm": False}
    model = RecurrentPPO(
        "MlpLstmPolicy",
        DummyVecEnv([SemicircleTrial] * environments),
        n_steps=steps,
        batch_size=PER_MINIBATCH * steps,
        n_epochs=EPOCHS,
        policy_kwargs=networks | {"activation_fn": torch.nn.ReLU},
        device="cpu",
    )
    return lambda updates: model.learn(updates * environments * steps, reset_num_timesteps=False)


# Ours


def our_sac():
    return SAC(standardise=False), OffPolicyDataModule("cheetah", warm_up_steps=2000, updates_per_rollout=10**9)


def our_offline(learner):
    if not os.path.exists("logs"):  # noqa: PTH110
        write_dataset("logs", [random_logs(ROWS // 10)] * 10)
    sizes = {"tasks_per_batch": 2, "rows_per_task": BATCH // 2, "context_size": 1}
    return OfflineBlind(learner=learner()), OfflineDataModule("logs", **sizes, cache_dir="cache")


def our_rl2(environments):
    parts = environments // PER_MINIBATCH
    raw = dict.fromkeys(["action_embedding", "observation_embedding", "reward_embedding"])
    model = RL2(
        encoder=TrialEncoder(sequence=LSTM(MEMORY), latent_size=MEMORY // 2, **raw),
        policy=ActorCritic(
            hidden_sizes=[MEMORY], observation_embedding=None, latent_embedding=None, standardise=(), activation="relu"
        ),
        learner=PPO(epochs=EPOCHS, minibatches=parts, minibatch_of="environments", time_limit="terminal"),
    )
    return model, OnPolicyDataModule("semicircle", episodes=EPISODES, environments=environments)


#: Theirs, ours, the updates in a block, and what is counted per update.
RACES = {
    "SAC, Stable-Baselines3": (stable_baselines_sac, our_sac, 150, 1),
    "SAC, TorchRL": (torchrl_sac, our_sac, 150, 1),
    "IQL, d3rlpy": (lambda: d3rlpy_learner("IQLConfig"), lambda: our_offline(IQL), 150, 1),
    "TD3+BC, d3rlpy": (lambda: d3rlpy_learner("TD3PlusBCConfig"), lambda: our_offline(TD3BC), 150, 1),
    "RL² frames, RecurrentPPO": (lambda: recurrent_ppo(128), lambda: our_rl2(128), 3, 128 * EPISODES * HORIZON),
}


def race(train, ours, block, repeats, graphs):
    """Their seconds per update in each block, and ours."""
    theirs = []

    def their_turn():
        started = time.perf_counter()
        train(block)
        theirs.append((time.perf_counter() - started) / block)

    blocks, _ = timed_fit(*ours(), warm_up=4, block=block, repeats=repeats, between=their_turn, graphs=graphs)
    return np.array(theirs), np.array([own["all"] for own in blocks])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", default="")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    warnings.simplefilter("ignore")
    print("| Per second | Theirs | Ours | Ratio | With `graphs` | Ratio |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, (make, ours, block, counted) in RACES.items():
            if options.only in name:
                (train := make())(4)
                cells = []
                # PPO's sixteen recurrent passes take over ten minutes to compile on a CPU.
                for graphs in (Graphs(), Graphs(capture=True, compile=counted == 1)):
                    theirs, own = race(train, ours, block, options.repeats, graphs)
                    cells += [f"{np.median(counted / each):,.0f}" for each in (theirs, own)[bool(cells) :]]
                    cells.append(spread(theirs / own))
                print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
