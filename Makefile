PYTHON ?= python3
# The release that the figures in the docs were measured with. Any from 2.11 to 2.13 is supported.
TORCH ?= torch==2.13.0
BIN := .venv/bin
DEMO := runs/demo
PACKAGES := import sysconfig; print(sysconfig.get_path("purelib"))

.PHONY: setup demo test test-slow test-metaworld check docs gpu-check

setup: .venv/ready

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[dev]"
	touch $@

demo: setup
	test -d data/sparse-point-robot || $(BIN)/lit-metarl collect --config collect/sparse-point-robot
	$(BIN)/lit-metarl fit --config focal/sparse-point-robot --trainer.default_root_dir $(DEMO)
	$(BIN)/lit-metarl test --ckpt_path $(DEMO)/checkpoints/best.ckpt
	@echo "Scores: $(DEMO)/test.json   Pictures: $(DEMO)/plots/   Curves: $(DEMO)/metrics.csv"

test: setup
	$(BIN)/pytest --numprocesses 2 --dist worksteal

test-slow: setup
	$(BIN)/pytest --numprocesses 2 -m slow

# Meta-World pins another MuJoCo. This environment has that, and sees all other packages in .venv.
.venv/metaworld/ready: .venv/ready
	$(PYTHON) -m venv $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python -c '$(PACKAGES)')')" > "$$($(@D)/bin/python -c '$(PACKAGES)')/below.pth"
	$(@D)/bin/pip install --quiet --editable ".[metaworld]"
	touch $@

test-metaworld: .venv/metaworld/ready
	$(<D)/bin/python -m pytest tests/envs/test_metaworld.py

check: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

gpu-check: setup
	$(BIN)/python benchmarks/gpu_check.py

docs: setup
	$(BIN)/mkdocs build
