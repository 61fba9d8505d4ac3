"""Makes the README the site's first page, and fills the reference with every public name."""

import importlib
import inspect
from pathlib import Path

from mkdocs.structure.files import File

PACKAGES = ["", ".methods", ".needs", ".learners", ".nn", ".data", ".envs", ".callbacks", ".workflows"]
#: For the classes that users subclass or are handed: what they write or call.
MEMBERS = {
    "Agent": ["privilege", "prior", "condition", "begin_episode", "act", "observe"],
    "Method": ["needs", "build", "trainables", "update", "held_out_losses", "descend", "load_from_checkpoint"],
    "TaskFamily": ["reset", "step", "place", "reward_of", "tasks_beyond", "ends", "measures", "draw", "render"],
    "Learner": ["build", "trainables", "act", "update", "held_out_losses"],
    "ObservationEncoder": ["build", "forward"],
    "ActionHead": ["build", "forward"],
    "ValueLoss": ["outputs", "build", "value", "normalised", "update", "forward"],
    "ActorLoss": ["climbs", "__call__"],
    "Policy": ["greedy", "rsample", "log_prob", "sample", "entropy"],
}
#: Private base classes, whose settings the classes of a package take through `**settings`.
BASES = {
    "lit_metarl.methods": [
        "offline.base.OfflineMethod",
        "sequence.base.ImitatingMethod",
        "sequence.base.InContextMethod",
        "gradient.base.GradientMethod",
    ],
    "lit_metarl.learners": ["policy_gradient.PolicyGradient"],
}


def on_files(files, config):
    readme = (Path(config.docs_dir).parent / "README.md").read_text(encoding="utf-8")
    files.append(File.generated(config, "index.md", content=readme.replace("](docs/", "](")))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri != "reference.md":
        return markdown
    for package in (importlib.import_module(f"lit_metarl{name}") for name in PACKAGES):
        markdown += f"\n\n## {package.__name__}"
        for name in package.__all__:
            if not inspect.ismodule(value := getattr(package, name)):
                options = f"heading: {name}, toc_label: {name}, members: {MEMBERS.get(name, False)}"
                markdown += f"\n\n::: {value.__module__}.{name}\n    options: {{{options}}}"
        for base in BASES.get(package.__name__, ()):
            heading = f"Shared settings of {base.rpartition('.')[2]}"
            markdown += f"\n\n::: {package.__name__}.{base}\n    options: {{heading: {heading}, toc_label: {heading}}}"
    return markdown
