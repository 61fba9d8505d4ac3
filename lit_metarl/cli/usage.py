"""`--help` of `fit`, `validate` and `test`, without torch."""

import argparse

from docstring_parser import DocstringStyle, parse

from lit_metarl.cli import COMMANDS, TRUST_HELP
from lit_metarl.cli.precheck import SECTIONS
from lit_metarl.cli.sources import docstring, settings_of

TRAINER_DEFAULTS = {"devices": 1, "logger": False, "enable_model_summary": False, "num_sanity_val_steps": 0}
_OPTIONS = {
    "--print_config": "Print all settings, as they are after the other arguments, and exit.",
    "--seed_everything": "Seeds the weights and all training. (default: 0)",
    "--ckpt_path": "A checkpoint, or last or best in default_root_dir.",
    "--start_from": "A run or checkpoint whose weights a new run begins with.",
    "--trust_checkpoint": TRUST_HELP,
    "--model": "A method's class. --model.help CLASS lists its settings, which are given as --model.NAME.",
    "--data": "A DataModule's class. --data.help CLASS lists its settings, which are given as --data.NAME.",
}


def print_usage(command: str) -> None:
    usage = "%(prog)s [-c CONFIG]... [--SECTION.NAME VALUE]..."
    parser = argparse.ArgumentParser(f"lit-metarl {command}", usage, COMMANDS[command])
    parser.add_argument(
        "-c", "--config", help="A shipped config's name, or a YAML file. Later ones win, and flags last."
    )
    for flag, text in _OPTIONS.items():
        parser.add_argument(flag, help=text, metavar="")
    for section, kind in SECTIONS.items():
        described = parse(docstring(kind), DocstringStyle.GOOGLE)
        texts = {own.arg_name: (own.description or "").split("\n\n")[0] for own in described.params}
        group = parser.add_argument_group(section, described.short_description)
        for name, setting in (settings_of(kind) or {}).items():
            default = TRAINER_DEFAULTS.get(name, setting.default) if section == "trainer" else setting.default
            text = f"{texts.get(name, '').partition('Default:')[0]} (default: {default})"
            group.add_argument(f"--{section}.{name}", help=text.replace("%", "%%"), metavar="")
    parser.print_help()
