"""Boils jsonargparse's errors, which list every type that it tried, down to a key, a cause and a remedy."""

import inspect
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pkgutil import resolve_name
from typing import Any

from jsonargparse import ArgumentError

from lit_metarl.cli.precheck import no_such_key
from lit_metarl.core.errors import InputError

#: Without abbreviations, a new option can never make an old command ambiguous.
STRICT: dict[str, Any] = {"exit_on_error": False, "allow_abbrev": False}

_UNKNOWN = re.compile(r"(?:Option|does not accept option) '(.+?)'|unrecognized arguments: --([^\s=]+)")
_NOISE = ("Parser key", "Does not validate", "Subtypes:", "Errors:", "Given value", "Problem with", "Expected a path")


@contextmanager
def plain_errors(keys: Iterable[str] = ()) -> Iterator[None]:
    """`keys` are the parser's own, from which one is offered for a mistyped key."""
    try:
        yield
    except ArgumentError as error:
        raise InputError(_condense(str(error), keys)) from None
    except ValueError as error:
        # What a constructor refuses comes wrapped once for each part that it is nested in.
        cause: BaseException | None = error
        while cause is not None and not isinstance(cause, InputError):
            cause = cause.__cause__ or cause.__context__
        raise (cause or error) from None


def _condense(message: str, keys: Iterable[str]) -> str:
    path = re.findall(r"""(?:Parser key "|Group ')(.+?)["']""", message)
    if unknown := _UNKNOWN.search(message):
        key = ".".join([*path, unknown[1] or unknown[2]])
        if classes := re.findall(r"class_path '(.+?)'", message):
            known = [".".join([*path, name]) for name in inspect.signature(resolve_name(classes[-1])).parameters]
        else:
            known = [*keys, "print_config"]
        return no_such_key(key, known)

    lines = (line.strip().removeprefix("- ") for line in message.splitlines())
    causes = [line for line in lines if line and not line.startswith(_NOISE) and "NoneType'>" not in line]
    cause = re.sub(r"<class '(?:\w+\.)*(\w+)'>|typing\.", r"\1", "; ".join(dict.fromkeys(causes)))
    if given := re.search(r"Given value: (?:NestedArg\(.*val=)?(.*?)\)?$", message, re.MULTILINE):
        cause += "" if "Got value" in cause else f" (given {given[1][:80]})"
    return f"{'.'.join(path)}{': ' if path else ''}{cause.rstrip('.')}. See --help for what is accepted."
