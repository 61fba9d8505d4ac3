"""`fit`, `validate` and `test`, through LightningCLI."""

import sys
from pathlib import Path
from typing import Any

import yaml
from jsonargparse import Namespace
from pytorch_lightning import LightningDataModule, Trainer
from pytorch_lightning.cli import LightningArgumentParser, LightningCLI
from pytorch_lightning.utilities import LightningEnum
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from rich.table import Table

from lit_metarl.callbacks import Checkpoints, Evaluation, Graphs, Latents, Plots, Videos, standard_callbacks
from lit_metarl.callbacks.run_folder import require_branch, run_folder
from lit_metarl.cli import COMMANDS
from lit_metarl.cli.arguments import as_arguments
from lit_metarl.cli.default_parts import with_default_parts
from lit_metarl.cli.general import fit_to_problem, given_settings, held_out_anew
from lit_metarl.cli.parsing import STRICT, plain_errors
from lit_metarl.cli.request import Request
from lit_metarl.cli.usage import TRAINER_DEFAULTS
from lit_metarl.core.errors import InputError, require_range
from lit_metarl.core.limits import check_sizes
from lit_metarl.core.process.console import console, quieten_lightning
from lit_metarl.core.process.devices import check_trainer, usable_accelerator
from lit_metarl.core.storage.checkpoint import RECORD, read_checkpoint
from lit_metarl.core.storage.trust import SECTIONS, trusted_config
from lit_metarl.core.storage.yaml_files import load_yaml
from lit_metarl.data.offline import OfflineDataModule
from lit_metarl.evaluation.estimates import verdict
from lit_metarl.methods.base import Method
from lit_metarl.methods.surroundings import OTHER_NAMESPACE
from lit_metarl.report.metrics import CLOCKS
from lit_metarl.workflows.scoring import score_checkpoints

_CALLBACKS = (Evaluation, Checkpoints, Latents, Plots, Videos, Graphs)
# Lightning gives some text settings, such as `Timer.interval`, a default that its parser cannot write.
yaml.SafeDumper.add_multi_representer(LightningEnum, lambda dumper, member: dumper.represent_str(member.value))


def run(request: Request) -> None:
    quieten_lightning()
    try:
        cli = _CLI(request)
        if request.command == "fit":
            cli.fit(cli.model, cli.datamodule)
        else:
            cli.score(request.command, cli.model, cli.datamodule)
    except MisconfigurationException as error:
        raise InputError(f"trainer: {error}") from None
    except InputError as error:
        if "lightning.pytorch" in sys.modules and str(error).startswith("trainer."):
            raise InputError(f"{error} {OTHER_NAMESPACE}") from None
        raise


def _stored_config(request: Request, path: Path) -> dict[str, Any]:
    record = read_checkpoint(path)[RECORD]
    # Scoring must work away from the devices and loggers that trained.
    sections = [name for name in SECTIONS if name != "trainer" or request.command == "fit"]
    config = trusted_config(path, record, sections, trust=request.trust, named=request.words())
    data = config["data"].setdefault("init_args", {})
    if request.start and "data.data_dir" in given_settings(request.configs, request.flags):
        for key in ("train_tasks", "val_tasks", "test_tasks"):  # Other logs need not have the tasks that those name.
            if isinstance(data.get(key), list):
                del data[key]
    return {"trainer": {"precision": str(record["config"]["trainer"].get("precision", "32-true"))}} | config


class _CLI(LightningCLI):
    """Only parses and builds. With subcommands, Lightning would let a checkpoint's settings beat the user's."""

    def __init__(self, request: Request) -> None:
        self.request = request
        super().__init__(
            Method,
            LightningDataModule,
            subclass_mode_model=True,
            subclass_mode_data=True,
            save_config_callback=None,
            auto_configure_optimizers=False,
            load_from_checkpoint_support=False,
            seed_everything_default=0,
            trainer_defaults=TRAINER_DEFAULTS,
            parser_kwargs={"prog": f"lit-metarl {request.command}", "description": COMMANDS[request.command], **STRICT},
            run=False,
        )

    def add_arguments_to_parser(self, parser: LightningArgumentParser) -> None:
        for callback in _CALLBACKS:
            parser.add_class_arguments(callback, callback.section)
        parser.add_argument("--trust_checkpoint", type=bool, nargs="?", const=True, default=False)
        parser.add_argument("--ckpt_path", type=str | None)
        parser.add_argument("--start_from", type=str | None)

    def parse_arguments(self, parser: LightningArgumentParser, args: Any) -> None:
        earlier, configs = self.request.named or self.request.start, self.request.configs
        configs = [_stored_config(self.request, earlier), *configs] if earlier else configs
        with plain_errors(parser.get_defaults().keys()):
            configs, self.chosen = fit_to_problem(parser, configs, self.request)
            if self.request.start:
                configs.append(held_out_anew(parser, configs, self.request))
            self.config = parser.parse_args([*with_default_parts(as_arguments(configs, self.request.flags))])
        require_range(0, 2**32 - 1, seed_everything=self.config.seed_everything)

    def instantiate_classes(self) -> None:
        with plain_errors():
            super().instantiate_classes()
        earlier = self.request.named or self.request.start
        if earlier and isinstance(self.datamodule, OfflineDataModule):
            self.datamodule.read_like(read_checkpoint(earlier)[RECORD].get("schema"))

    def instantiate_trainer(self, **_: Any) -> Trainer:
        built = self.config_init
        settings = dict(vars(built.trainer))
        callbacks = standard_callbacks(
            **{callback.section: built[callback.section] for callback in _CALLBACKS},
            progress_bar=settings["enable_progress_bar"] is not False,
        )
        callbacks[0].settings = self._given_trainer_settings()  # type: ignore[attr-defined]
        if settings["enable_checkpointing"] is False:
            callbacks.remove(built.checkpoints)
        own = settings["callbacks"] or []
        settings["callbacks"] = callbacks + (own if isinstance(own, list) else [own])
        if settings["default_root_dir"] and Path(settings["default_root_dir"]) == Path.cwd():
            settings["default_root_dir"] = "."  # Told apart from Lightning's default.
        settings["accelerator"] = usable_accelerator(settings["accelerator"])
        check_sizes({"devices": load_yaml(str(settings["devices"]))})  # The parser leaves it as text.
        try:
            trainer = Trainer(**settings)
        except (ValueError, TypeError, RuntimeError, ImportError) as error:
            raise InputError(f"trainer: {error}") from None
        check_trainer(trainer)  # Before any process is started.
        return trainer

    def _given_trainer_settings(self) -> dict[str, Any]:
        """Those that differ from the defaults, to be saved with the run. Where it lies is not one of them."""
        settings = load_yaml(self.parser.dump(Namespace(trainer=self.config.trainer), skip_validation=True))["trainer"]
        defaults = self.parser.get_defaults().trainer
        return {key: value for key, value in settings.items() if value != defaults[key] and key != "default_root_dir"}

    def fit(self, model: Method, datamodule: LightningDataModule) -> None:
        named, found = self.request.named, self.request.found
        if named and found:
            require_branch(found, named)
        # Otherwise, in a SLURM job, Lightning would look for an hpc_ckpt file to begin from. The public
        # `trainer.ckpt_path` can only say which file to begin from, and not that there is none.
        self.trainer._checkpoint_connector._user_managed = not (found or named)
        if self.request.start and not found:
            model.start_from(self.request.start)
        if self.chosen and self.trainer.is_global_zero:
            print(self.chosen)
        self.trainer.fit(model, datamodule=datamodule, ckpt_path=found or named)
        if self.trainer.is_global_zero:
            state = "is finished" if model.updates >= self.trainer.max_steps else "was stopped short of max_steps"
            print(f"The run {state} at update {model.updates}. It is in {run_folder(self.trainer)}")

    def score(self, command: str, model: Method, datamodule: Any) -> None:
        if self.request.whole_run:
            return self._score_all(command, model, datamodule)
        score = getattr(self.trainer, command)
        (metrics,) = score(model, datamodule=datamodule, ckpt_path=self.request.named, verbose=False)
        if self.trainer.is_global_zero:
            for name, value in metrics.items():
                if "/episode_" not in name:
                    print(f"{name:<32}{value:>12.4f}")
            if estimated := {
                name.rpartition("/")[2]: metrics[name] for name in metrics if name.startswith("estimate/")
            }:
                print(verdict(estimated))
            if datamodule.split["test"] == datamodule.split["train"] and command == "test":
                print("These are the training tasks. This run holds none out.")
            self._say_where()

    def _say_where(self) -> None:
        print(f"All results are in {self.config_init.evaluation.written}")

    def _score_all(self, command: Any, model: Method, datamodule: LightningDataModule) -> None:
        assert self.request.named is not None
        run = self.request.named.parents[1]
        rows = score_checkpoints(self.trainer, model, datamodule, run, command)
        if self.trainer.is_global_zero:
            names = [name for name in rows[0] if name.endswith("/return")] or list(rows[0])[len(CLOCKS) :]
            table = Table("step", *names, box=None)
            for row in rows:
                table.add_row(str(row["step"]), *(f"{row[name]:.4f}" for name in names))
            console().print(table)
            self._say_where()
