"""Scores a method during `fit`, `validate` and `test`."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from pytorch_lightning import LightningModule, Trainer
from tensordict import TensorDict
from torch import Tensor

from lit_metarl.callbacks.base import Periodic, find, parts, record, starts_afresh
from lit_metarl.callbacks.run_folder import RunFolder, run_folder
from lit_metarl.core.distributed import gather_objects, own_share
from lit_metarl.core.errors import InputError, listing, require_choice, require_range
from lit_metarl.core.family import TaskFamily
from lit_metarl.core.limits import check_steps
from lit_metarl.core.settings import describe
from lit_metarl.core.storage.checkpoint import library_versions
from lit_metarl.core.storage.files import write_arrays, write_text
from lit_metarl.core.storage.runs import LAST
from lit_metarl.data.base import TaskDataModule
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.envs.registry import make_family
from lit_metarl.envs.splits import SPLITS
from lit_metarl.evaluation.estimates import UPDATES, Estimator
from lit_metarl.evaluation.evaluate import evaluate, outline
from lit_metarl.evaluation.protocols import PROTOCOLS, ProtocolName, Trials, evaluating
from lit_metarl.evaluation.score_files import claim, keep_other_scores, variant_of
from lit_metarl.evaluation.scores import Result, score
from lit_metarl.evaluation.shift import latent_shift
from lit_metarl.evaluation.studies import Studies
from lit_metarl.methods.base import Method
from lit_metarl.methods.record import LEARNING, changed_settings, differences

_ONLY_DURING_FIT = ("evaluation.interval", "evaluation.splits", "evaluation.save_trajectories")


class Evaluation(Periodic):
    """Held-out losses, and returns by rollout where there is a simulator.

    All tasks run as one batch, divided among the devices. Every evaluation meets the same starts and
    contexts, which follow the data's `task_seed`, and none of them changes the training.

    Args:
        interval: Updates between evaluations. There is also one before the first and after the last.
        protocols: Where contexts come from: the task's logs (offline), the agent's own episodes (online), random
            actions and then its own (non_prior), another task's behaviour (shifted), or for training tasks the
            encoder's replay (buffer). A run leaves out those that its kind of data has no contexts for.
        splits: Those scored during `fit`. If none of them has a task, the training tasks are.
        tasks: Roll out in only this many of each split, or only in these indices.
        repeats: Trials per task.
        episodes: Episodes per trial. The last one gives `return`. By default as many as the method
            trains on, and 3 for one that infers from a context, unless the family has a protocol of its own.
        prior_episodes: Episodes that each begin from the prior. Later ones begin from all that was seen.
        context_rows: Rows that any context but the online one gains per episode. By default the horizon.
        late_inference: Under `non_prior`, follow the timing of CSRO's code: an episode's context lacks the latest
            `context_rows`, random actions end at exactly half of the steps, and `prior_episodes` hold for exploring.
        greedy: Take the mean action. Otherwise sample.
        family: Score the same tasks in another environment than the data's.
        save_trajectories: Write every transition to `trajectories/`.
        context_sizes: Also score one episode on each of these numbers of context rows, as `context_<n>`.
        probe: Also measure how well the latent predicts held-out tasks' parameters, as `probe_*`.
        out_of_distribution: Also score the family's tasks beyond its training range, as the split `ood`.
        estimate_updates: Without a simulator, `validate` and `test` estimate the return in a model of the logs, as
            `estimate/*`. That model trains for up to so many updates. With 0 there is no estimate.
    """

    section = "evaluation"
    #: Whether `validate` and `test` write their JSON file.
    writes_report = True

    def __init__(
        self,
        *,
        interval: int | None = 1000,
        protocols: Sequence[ProtocolName] = ("offline", "online"),
        splits: Sequence[Literal["train", "val", "test"]] = ("train", "val", "test"),
        tasks: int | list[int] | None = None,
        repeats: int = 10,
        episodes: int | None = None,
        prior_episodes: int = 0,
        context_rows: int | None = None,
        late_inference: bool = False,
        greedy: bool = True,
        family: TaskFamily | str | None = None,
        save_trajectories: bool = False,
        context_sizes: Sequence[int] = (),
        probe: bool = False,
        out_of_distribution: bool = False,
        estimate_updates: int = UPDATES,
    ) -> None:
        super().__init__(interval)
        for protocol in protocols:
            require_choice("evaluation.protocols", protocol, PROTOCOLS)
        for split in splits:
            require_choice("evaluation.splits", split, SPLITS)
        require_range(1, repeats=repeats, episodes=episodes, context_rows=context_rows)
        require_range(1, tasks=tasks if isinstance(tasks, int) else None)
        require_range(0, episodes or math.inf, prior_episodes=prior_episodes)
        self._protocols, self.splits, self.tasks = list(dict.fromkeys(protocols)), splits, tasks
        self.repeats, self._episodes, self.prior_episodes = repeats, episodes, prior_episodes
        self.context_rows, self.greedy, self.save_trajectories = context_rows, greedy, save_trajectories
        self.late_inference = late_inference
        self.family = None if family is None else make_family(family)
        self._studies = Studies(context_sizes, probe, out_of_distribution)
        require_range(0, estimate_updates=estimate_updates)
        self.estimate_updates, self._estimators = estimate_updates, dict[object, Estimator]()
        self.latest: Result | None = None
        self._chosen_by: str | None = None
        #: Where the latest `validate` or `test` wrote its scores.
        self.written: Path | None = None

    def chosen_tasks(self, data: TaskDataModule, splits: Sequence[str]) -> dict[str, list[int]]:
        """The task indices to score, for each of the splits that has any."""
        chosen = {split: data.split[split] for split in splits}
        for split, tasks in chosen.items():
            if isinstance(self.tasks, int) and self.tasks < len(tasks):
                # Spread out, because neighbours in a task list are often alike.
                chosen[split] = [tasks[index * len(tasks) // self.tasks] for index in range(self.tasks)]
            elif isinstance(self.tasks, Sequence):
                chosen[split] = [task for task in tasks if task in self.tasks]
        return {split: tasks for split, tasks in chosen.items() if tasks}

    def adapt(self, method: Method, data: TaskDataModule) -> None:
        """Settle the `protocols` and `episodes` of this run."""
        self.protocols = [protocol for protocol in self._protocols if protocol in data.protocols]
        if self._protocols and not self.protocols:
            raise InputError(
                f"evaluation.protocols needs logs or a buffer that this run lacks. Use {listing(data.protocols)}."
            )
        if self.splits and not any(data.split[split] for split in self.splits):
            self.splits = ["train"]
        family = self.family or data.family
        self.episodes = self._episodes or method.scored_trial(data.spec, family.scoring if family else None)
        require_range(0, self.episodes, prior_episodes=self.prior_episodes)

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        method, data = parts(trainer)
        self.adapt(method, data)
        splits = {"validate": ["val"], "test": ["test"]}.get(stage, self.splits)
        known = [task for tasks in data.split.values() for task in tasks]
        if isinstance(self.tasks, Sequence) and (unknown := sorted(set(self.tasks) - set(known))):
            raise InputError(f"evaluation.tasks names {listing(unknown)}, which no split holds. Leave them out.")
        if not self.chosen_tasks(data, splits):
            raise InputError(f"No {listing(splits)} task is left to score. Widen evaluation.tasks or .splits.")
        if self.protocols and not any(data.covers(protocol, split) for protocol in self.protocols for split in splits):
            raise InputError(f"The {listing(splits)} tasks have no buffer. Add online to evaluation.protocols.")
        if self.family is not None and outline(self.family) != outline(data.family):
            raise InputError(
                f"evaluation.family {self.family.name} cannot run this data's tasks. Choose one "
                "with the same observations, actions and task size as data.family."
            )
        if self.family is not None and data.spec.sparse and not self.family.sparse:
            raise InputError(f"evaluation.family {self.family.name} has no sparse reward. Choose one that has.")
        if (family := self.family or data.family) is not None:
            for protocol in self.protocols:
                data.check_protocol(protocol, family)
            trials = self.repeats * sum(map(len, self.chosen_tasks(data, splits).values()))
            rows = max(family.horizon, self.context_rows or 0)
            check_steps("evaluation.tasks, repeats, episodes and context_rows", trials * self.episodes * rows)
        self._studies.check(data, family, self.protocols)

    def monitors(self, trainer: Trainer) -> list[str]:
        """The metrics of `fit` that may choose a checkpoint, the most fitting first."""
        method, data = parts(trainer)
        family, names = self.family or data.family, []
        scored = self.chosen_tasks(data, self.splits) if self.interval is not None else {}
        for split in (split for split in ("val", "train") if split in scored):
            if family is not None:
                # A method that learns from trials is after the return of the whole trial.
                returns = ["trial_return", "return"] if data.spec.episodes else ["return", "trial_return"]
                returns += [f"episode_{k}" for k in range(1, self.episodes + 1)]
                returns += ["success"] if family.has_success else []
                protocols = [protocol for protocol in self.protocols if data.covers(protocol, split)]
                names += [f"{protocol}/{split}/{name}" for protocol in protocols for name in returns]
            with evaluating(method):
                losses = method.losses_on(split, data.held_out_batch(split))
            names += losses
        return names

    def trial_settings(self) -> dict[str, Any]:
        """Scores can be compared only while these stay the same."""
        names = ("tasks", "repeats", "prior_episodes", "context_rows", "greedy", "family")
        settings = {name: value for name, value in self.config().items() if name in names} | {"episodes": self.episodes}
        return settings | ({"late_inference": True} if self.late_inference else {})

    # Scoring

    def evaluate(self, trainer: Trainer, splits: Sequence[str]) -> Result:
        method, data = parts(trainer)
        chosen, family = self.chosen_tasks(data, splits), self.family or data.family
        names = data.names or (family.task_names(data.tasks) if family and data.tasks is not None else None)
        result = Result(method.updates, chosen, data.tasks, names)
        with evaluating(method):
            if family is not None:
                for protocol in self.protocols:
                    self._score(trainer, protocol, result)
                    result.metrics |= self._study(trainer, protocol, chosen)
                if "online" in self.protocols:
                    self._score_what_it_infers(trainer, chosen, result)
            for split in chosen:
                result.metrics |= method.losses_on(split, data.held_out_batch(split))
        # Rank 0's figures stand for all, since devices may round differently and must not disagree.
        result.metrics = gather_objects(result.metrics)[0]
        self.latest = result
        return result

    def teardown(self, *_: Any, **__: Any) -> None:
        if self.family is not None:
            self.family.close()

    on_exception = teardown

    def _score(self, trainer: Trainer, protocol: ProtocolName, result: Result) -> None:
        indices = {split: result.indices[rows] for split, rows in result.rows.items()}
        if not (indices := {split: own for split, own in indices.items() if parts(trainer)[1].covers(protocol, split)}):
            return
        scores, episodes = self._roll_out(trainer, protocol, torch.cat(list(indices.values())))
        result.add(protocol, list(indices), scores, episodes)
        if self.save_trajectories and trainer.is_global_zero:
            for split, own in zip(indices, episodes.split([len(tasks) for tasks in indices.values()]), strict=True):
                path = run_folder(trainer) / "trajectories" / f"{protocol}-{split}-step-{result.step}.npz"
                write_arrays(path, {"task": indices[split], **own.to_dict()})

    def _study(self, trainer: Trainer, protocol: ProtocolName, chosen: dict[str, list[int]]) -> dict[str, float]:
        data = parts(trainer)[1]
        trials = {
            split: self.trials(trainer, torch.tensor(tasks), self.repeats)
            for split, tasks in chosen.items()
            if data.covers(protocol, split)
        }
        train = self.trials(trainer, torch.tensor(data.split["train"]), self.repeats)
        return self._studies.run(protocol, train, trials)

    def _score_what_it_infers(self, trainer: Trainer, chosen: dict[str, list[int]], result: Result) -> None:
        """The latent's shift and any generated tasks. These are small, so every rank does them whole."""
        method, data = parts(trainer)
        for split, tasks in chosen.items():
            shift = latent_shift(self.trials(trainer, torch.tensor(tasks), repeats=1))
            result.metrics |= {f"shift/{split}/{name}": value for name, value in shift.items()}
        if (generated := data.generated(method)) is not None:
            family, table = generated
            trials = replace(self.trials(trainer, torch.arange(0), self.repeats).in_tasks(table), family=family)
            scores = score(family, trials.tasks, trials.run("online"))
            result.add_summary("online/generated", scores.unflatten(0, (len(table), self.repeats)))

    def trials(self, trainer: Trainer, indices: Tensor, repeats: int) -> Trials:
        return self.trials_of(*parts(trainer), indices, repeats)

    def trials_of(self, method: Method, data: TaskDataModule, indices: Tensor, repeats: int) -> Trials:
        family = self.family or data.family
        assert family is not None
        return Trials(
            method,
            data,
            family,
            indices,
            repeats=repeats,
            episodes=self.episodes,
            prior_episodes=self.prior_episodes,
            context_rows=self.context_rows or family.horizon,
            late_inference=self.late_inference,
            greedy=self.greedy,
        )

    def _roll_out(self, trainer: Trainer, protocol: ProtocolName, indices: Tensor) -> tuple[TensorDict, TensorDict]:
        """All ranks' (tasks, repeats) scores, and the (tasks, repeats, episodes, T) transitions worth keeping."""
        own, share = indices[own_share(len(indices))], None
        if len(own):  # There may be fewer tasks than ranks.
            method, data = parts(trainer)
            family = self.family or data.family
            assert family is not None
            scores = evaluate(
                method,
                family,
                protocol=protocol,
                tasks=own.tolist(),
                data=data,
                episodes=self.episodes,
                repeats=self.repeats,
                prior_episodes=self.prior_episodes,
                context_rows=self.context_rows or family.horizon,
                late_inference=self.late_inference,
                greedy=self.greedy,
            )
            kept = scores.transitions if self.save_trajectories else scores.transitions[:, :1, -1:]
            share = scores.trials, kept.cpu().clone()
        all_scores, all_episodes = zip(*filter(None, gather_objects(share)), strict=True)
        return TensorDict.cat(all_scores), TensorDict.cat(all_episodes)

    # During fit

    def on_train_epoch_start(self, trainer: Trainer, module: LightningModule) -> None:
        if self.interval is not None and starts_afresh(trainer):
            self.run(trainer)

    def run(self, trainer: Trainer) -> None:
        started = time.perf_counter()
        metrics = self.evaluate(trainer, self.splits).metrics
        record(trainer, metrics | {"time/evaluation": round(time.perf_counter() - started, 4)})

    # validate and test

    def on_load_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        is_last = Path(str(trainer.ckpt_path)).name == LAST.name
        self._chosen_by = "last update" if is_last else checkpoint.get("best_by", "its step")

    def on_validation_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "validate":
            self._report(trainer, "val", "validate")

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._report(trainer, "test", "test")

    def circumstances(self, trainer: Trainer) -> dict[str, Any]:
        """What scores were taken with. Any of it may differ from the run's own."""
        method, data = parts(trainer)
        own, changed = method.lineage.latest or {}, dict[str, Any]()
        if "config" in own:
            changed |= changed_settings(trainer, own, *LEARNING, "evaluation.")
            changed |= differences({"data": own["fingerprint"]}, {"data": data.fingerprint}, "data")
        changed = {key: present for key, (_, present) in changed.items() if key not in _ONLY_DURING_FIT}
        return {
            "evaluation": self.config(),
            "family": describe(data.family),
            "fingerprint": data.fingerprint,
            "versions": library_versions(),
            "differs_from_run": changed,
            "variant": variant_of(changed),
        }

    def _estimate(self, method: Method, data: OfflineDataModule, split: str, result: Result) -> None:
        """All checkpoints of a run are judged in one model."""
        tasks = result.indices.tolist()
        if (key := (data.fingerprint, *tasks)) not in self._estimators:
            with torch.inference_mode(False), torch.autocast(method.device.type, enabled=False):
                self._estimators = {key: Estimator(data, tasks, method, self.estimate_updates)}
        rows = self.episodes * (self.context_rows or data.spec.horizon)
        with torch.autocast(method.device.type, enabled=False):
            result.add_estimates(split, self._estimators[key].estimate(method, rows, greedy=self.greedy))

    def _report(self, trainer: Trainer, split: str, stem: str) -> None:
        method, data = parts(trainer)
        if trainer.ckpt_path is None and method.updates == 0:
            raise InputError("No checkpoint was loaded, so untrained weights would be scored. Give ckpt_path.")
        result = self.evaluate(trainer, [split])
        if (
            isinstance(data, OfflineDataModule)
            and data.family is None
            and not data.spec.images
            and self.estimate_updates
        ):
            self._estimate(method, data, split, result)
        method.log_dict(
            {key: value for key, value in result.metrics.items() if not key.startswith("loss/")}, sync_dist=True
        )
        if self.writes_report and trainer.is_global_zero and find(trainer, RunFolder) is not None:
            loaded = trainer.ckpt_path is not None
            report = {
                "metrics": result.metrics,
                "tasks": result.tasks,
                "held_out": data.split[split] != data.split["train"],
                "privileges": list(method.needs.privileges),
                "checkpoint": str(trainer.ckpt_path) if loaded else None,
                "step": result.step,
                "chosen_by": self._chosen_by if loaded else "last update",
                **self.circumstances(trainer),
            }
            folder = run_folder(trainer)
            self.written = folder / f"{claim(folder, stem, str(report['variant']))}.json"
            keep_other_scores(self.written, result.metrics)
            write_text(self.written, json.dumps(report, indent=1) + "\n")
