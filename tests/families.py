"""The registry's families, for tests that run over them."""

from pkgutil import resolve_name

from lit_metarl.core.configs import spelt_out
from lit_metarl.core.registry import own_families
from lit_metarl.envs.registry import own_classes

FAMILIES = {name: resolve_name(path) for name, path in own_classes().items()}
#: The arguments of those that wrap one of Gymnasium's own tasks.
NAMED = {name: spelt_out(entry.family)["init_args"] for name, entry in own_families().items() if "env" in entry.family}
#: The names of other packages' benchmarks.
SUITES = [name for name in own_families() if name not in FAMILIES | NAMED]
