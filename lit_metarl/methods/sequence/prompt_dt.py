"""Prompt-DT: prompting Decision Transformer for few-shot policy generalization (Xu et al., ICML 2022).

A Decision Transformer predicts an action from an episode's latest steps, each with the return that is still to come.
To act, it is told a high return and counts it down. Before those steps stands a prompt: the end of a good episode in
the same task, which shows what the task is. The target return is a privilege, and comes from the training tasks alone.

Shapes: N tasks, M tasks of a batch, E episodes, T steps of an episode, P steps of a prompt, K latest steps, H width.
"""

import math
from typing import Any

import torch
from tensordict import TensorDict
from torch import Tensor, nn

from lit_metarl.core.agent import Belief, Spec, scored_reward
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.needs import Demonstrations
from lit_metarl.core.random import Stream
from lit_metarl.core.spaces import only_bytes
from lit_metarl.learners.base import Metrics
from lit_metarl.methods.sequence.base import ImitatingMethod
from lit_metarl.nn.heads import GaussianHead


class _StepTokens(nn.Module):
    """Three tokens for each step: its return-to-go, its observation and its action. All get its index's embedding."""

    def __init__(self, observation_size: int, action_size: int, horizon: int, width: int) -> None:
        super().__init__()
        self.parts = nn.ModuleList(nn.Linear(size, width) for size in (2, observation_size, action_size))
        self.index = nn.Embedding(horizon, width)
        nn.init.normal_(self.index.weight, std=0.1)

    def forward(self, index: Tensor, *parts: Tensor) -> Tensor:
        """(N, any) indices and three (N, any, ...) parts -> (N, 3 × any, H)."""
        tokens = torch.stack([layer(part) for layer, part in zip(self.parts, parts, strict=True)], dim=2)
        return (tokens + self.index(index)[:, :, None]).flatten(1, 2)


def _returns_to_go(steps: TensorDict) -> Tensor:
    return (steps["reward"] * steps["mask"]).flip(-1).cumsum(dim=-1).flip(-1)


class PromptDT(ImitatingMethod):
    """Prompt-DT. Its prompt is the end of the best episode that it has been shown, or has played, in the task.

    Args:
        context_steps: K, the episode's latest steps that it sees.
        prompt_steps: P.
        prompt_episodes: In training, a prompt is the best of 0 to so many logged episodes. So it learns to act without
            a prompt, and on a poor one.
        target_return: What it is asked to earn, in the task's own units. By default the mean over the training tasks
            of each one's best logged return.
    """

    target: Tensor

    def __init__(
        self,
        *,
        context_steps: int = 20,
        prompt_steps: int = 5,
        prompt_episodes: int = 5,
        target_return: float | None = None,
        **settings: Any,
    ) -> None:
        super().__init__(**settings)
        require_range(1, context_steps=context_steps, prompt_steps=prompt_steps, prompt_episodes=prompt_episodes)
        if target_return is not None and not math.isfinite(target_return):
            raise InputError(f"target_return is {target_return}. Give a finite number.")
        if self.transformer.positions == "sinusoidal":
            raise InputError("Prompt-DT embeds each step's index itself. Leave the transformer's positions out.")
        self.context_steps, self.prompt_steps, self.target_return = context_steps, prompt_steps, target_return
        self.needs = Demonstrations(episodes=1 + prompt_episodes)

    def build(self, spec: Spec) -> None:
        # With a fixed spread, the likelihood is the authors' squared error.
        self.build_ends(spec, GaussianHead(std=0.3, learn_std=False, squash_mean=True))
        self.horizon, width = spec.horizon, self.transformer.hidden_size
        sizes = self.observation_encoder.size, spec.action_size, spec.horizon, width
        self.prompt_tokens, self.step_tokens = _StepTokens(*sizes), _StepTokens(*sizes)
        self.transformer.build(width, 3 * (self.prompt_steps + self.context_steps))
        self.register_buffer("target", torch.zeros(()))

    def _tokens(self, embed: _StepTokens, steps: TensorDict) -> Tensor:
        index = steps["index"].clamp(0, self.horizon - 1)
        # In units of the rewards' spread, around what as many average steps would earn.
        left = (self.horizon - index).to(steps["to_go"])
        to_go = self.scale.reward(steps["to_go"] / left) * left / self.horizon**0.5
        observation = self.observation_encoder(self.scale(steps["observation"]))
        # Rewards show the task, and would otherwise be only a small difference between two tokens.
        fall = self.scale.reward(-steps["to_go"].diff(dim=1)) * steps["mask"][:, :-1]
        return embed(index, torch.stack([to_go, nn.functional.pad(fall, (1, 0))], dim=-1), observation, steps["action"])

    def outputs(self, prompt: TensorDict, steps: TensorDict) -> Tensor:
        """(N, P) and (N, K) -> (N, K, H): the output at each step's observation, which has not seen its action."""
        tokens = torch.cat([self._tokens(self.prompt_tokens, prompt), self._tokens(self.step_tokens, steps)], dim=1)
        present = torch.cat([prompt["mask"], steps["mask"]], dim=1).repeat_interleave(3, dim=1)
        return self.transformer(tokens, present)[:, 3 * prompt.shape[1] + 1 :: 3]

    # Learning

    def _cut(self, episode: TensorDict, first: Tensor, count: int) -> TensorDict:
        """(M, T) -> (M, count) steps from the (M,) first on, masked where they lie outside it."""
        index = first[:, None] + torch.arange(count, device=first.device)
        whole = episode.select("observation", "action").set("to_go", _returns_to_go(episode))
        inside = (index >= 0) & (index < episode["mask"].sum(dim=1, keepdim=True))
        return whole.gather(1, index.clamp(0, episode.shape[1] - 1)).update({"index": index, "mask": inside})

    def action_losses(self, batch: TensorDict, stream: Stream) -> tuple[Tensor, Tensor]:
        episodes = batch["sequences"].copy().set("reward", scored_reward(batch["sequences"]))
        episode, others = episodes[:, 0], episodes[:, 1:]
        returns, lengths = _returns_to_go(others)[..., 0], episode["mask"].sum(dim=1)
        shown = stream.integers(torch.full_like(lengths, others.shape[1] + 1), 1)
        best = returns.where(torch.arange(others.shape[1], device=shown.device) < shown, -torch.inf).argmax(dim=1)
        demonstration = others[torch.arange(len(best), device=best.device), best]
        prompt = self._cut(demonstration, demonstration["mask"].sum(dim=1) - self.prompt_steps, self.prompt_steps)
        prompt["mask"] = prompt["mask"] & (shown > 0)

        count = min(self.context_steps, episode.shape[1])
        first = (stream.integers(lengths, 1)[:, 0] - count // 2).minimum(lengths - count).clamp(min=0)
        steps = self._cut(episode, first, count)
        return -self.policy(self.outputs(prompt, steps)).log_prob(steps["action"]), steps["mask"]

    def update(self, batch: TensorDict, stream: Stream) -> Metrics:
        self.target.copy_(batch["target_return"][0])
        return super().update(batch, stream)

    # Acting. A belief has the `prompt` with the `best` return, and the running episode's `latest` steps and `earned`.

    def prior(self, count: int) -> Belief:
        assert self.spec is not None
        zeros, spec = self.target.new_zeros, self.spec

        def blank(steps: int) -> TensorDict:
            seen = torch.uint8 if only_bytes(spec.images, spec.observation_size) else None
            parts = {
                "observation": zeros(count, steps, spec.observation_size, dtype=seen),
                "action": zeros(count, steps, spec.action_size),
                "to_go": zeros(count, steps),
                "index": zeros(count, steps, dtype=torch.long),
                "mask": zeros(count, steps, dtype=torch.bool),
            }
            return TensorDict(parts, batch_size=[count, steps])

        belief = {
            "prompt": blank(self.prompt_steps),
            "latest": blank(max(self.prompt_steps, self.context_steps)),
            "best": zeros(count) - torch.inf,
            "earned": zeros(count),
            "steps": zeros(count, dtype=torch.long),
            "latent": zeros(count, 0),
        }
        return TensorDict(belief, batch_size=[count])

    def _with_step(self, belief: Belief, observation: Tensor, action: Tensor) -> TensorDict:
        """The `latest` steps with one more. Each one's `to_go` counts down from 0, and lacks the episode's return."""
        step = {"observation": observation, "action": action, "to_go": -belief["earned"], "index": belief["steps"]}
        step["mask"] = torch.ones_like(belief["steps"], dtype=torch.bool)
        return TensorDict.cat([belief["latest"][:, 1:], TensorDict(step, batch_size=belief.shape).unsqueeze(1)], dim=1)

    def _closed(self, belief: Belief, ended: Tensor, better: Tensor) -> Belief:
        """Where an episode has `ended`, the next begins. Where it was also `better`, its end becomes the prompt."""
        end, earned = belief["latest"][:, -self.prompt_steps :], belief["earned"]
        prompt = end.copy().set("to_go", end["to_go"] + earned[:, None]).where(ended & better, belief["prompt"])
        latest = belief["latest"].copy().set("mask", belief["latest"]["mask"] & ~ended[:, None])
        counts = {"earned": earned * ~ended, "steps": belief["steps"] * ~ended}
        return belief.copy().update(counts).set("prompt", prompt).set("latest", latest)

    def observe(self, belief: Belief, transition: TensorDict) -> Belief:
        earned, mask = belief["earned"] + scored_reward(transition), transition["mask"]
        after = belief.copy().set("latest", self._with_step(belief, transition["observation"], transition["action"]))
        after = after.update({"earned": earned, "steps": belief["steps"] + 1})
        ended = transition["terminated"] | transition["truncated"]
        after["best"] = earned.maximum(belief["best"]).where(ended, belief["best"])
        return self._closed(after, ended, earned > belief["best"]).where(mask, belief)

    def begin_episode(self, belief: Belief, mask: Tensor, stream: Stream) -> Belief:
        """The steps of an unfinished episode have no return to compare. They are a prompt only where there is none."""
        return self._closed(belief, mask & (belief["steps"] > 0), belief["best"].isinf())

    def act(self, belief: Belief, observation: Tensor, *, greedy: bool, stream: Stream) -> TensorDict:
        steps = self._with_step(belief, observation, belief["latest"]["action"][:, -1])[:, -self.context_steps :]
        target = self.target if self.target_return is None else self.target_return
        steps = steps.copy().set("to_go", steps["to_go"] + target)
        policy = self.policy(self.outputs(belief["prompt"], steps)[:, -1])
        action = policy.greedy() if greedy else policy.sample(stream)
        return TensorDict({"action": action.clamp(-1, 1)}, batch_size=[len(action)])
