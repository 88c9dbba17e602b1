PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
TORCH := torch==2.13.0
ARGS ?=

.PHONY: train test test-long test-ray test-slurm lint gpu-check gpu-scores bench race atari26 atari-unseen atari-long defaults offline tuning tasks ingredients learn soak full-replay

train: $(VENV)/.product  # make train ARGS="env=Breakout-v5 network=nature"
	$(BIN)/dqn train $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not long" $(ARGS)

test-long: $(VENV)/.dev
	$(BIN)/pytest -n auto --maxprocesses 4 -m long tests --ignore tests/long/test_ray.py --ignore tests/long/test_slurm.py $(ARGS)

# Ray's launcher cannot share an environment with joblib's.
test-ray:
	$(MAKE) VENV=$(VENV)-ray $(VENV)-ray/.ray
	$(abspath $(VENV))-ray/bin/pytest tests/long/test_ray.py $(ARGS)

# Slurm listens on every interface, so it gets a network of its own. It needs an address there that is not 127.0.0.1.
test-slurm: $(VENV)/.dev
	unshare -n sh -c 'ip link set lo up && ip address add 10.0.0.1/32 dev lo && $(BIN)/pytest tests/long/test_slurm.py $(ARGS)'

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A machine with no network has the packages already, so use its own Python if that has all that is needed.
gpu-check:
	@if [ ! -e $(VENV)/.bench ] && $(PYTHON) -c "import dqn_cli.configs, sb3_contrib" 2>/dev/null; then \
	    $(PYTHON) -m benchmarks.checks.gpu_check $(ARGS); \
	else \
	    { [ -e $(VENV)/.bench ] || $(MAKE) $(VENV)/.bench; } && $(BIN)/python -m benchmarks.checks.gpu_check $(ARGS); \
	fi

gpu-scores:
	$(MAKE) gpu-check ARGS="only=fast_score,dqn_score report=logs/gpu-scores.md $(ARGS)"

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks.timing.speed $(ARGS)

race: $(VENV)/.bench
	$(BIN)/python -m benchmarks.timing.race $(ARGS)

atari26: $(VENV)/.bench
	$(BIN)/python -m benchmarks.scores.atari26 $(ARGS)

atari-unseen: $(VENV)/.bench
	$(BIN)/python -m benchmarks.scores.atari_unseen $(ARGS)

atari-long: $(VENV)/.bench
	$(BIN)/python -m benchmarks.scores.atari_long $(ARGS)

tuning: $(VENV)/.product
	$(BIN)/python -m benchmarks.scores.tuning $(ARGS)

offline: $(VENV)/.bench
	$(BIN)/python -m benchmarks.scores.offline $(ARGS)

tasks: $(VENV)/.bench  # make tasks ARGS="goals"
	$(BIN)/python -m benchmarks.tasks.$(ARGS)

defaults: $(VENV)/.bench
	$(BIN)/python -m benchmarks.scores.defaults $(ARGS)

ingredients: $(VENV)/.product
	$(BIN)/python -m benchmarks.scores.ingredients $(ARGS)

learn: $(VENV)/.product
	$(BIN)/python -m benchmarks.scores.learning $(ARGS)

soak: $(VENV)/.product
	$(BIN)/python -m benchmarks.checks.soak $(ARGS)

full-replay: $(VENV)/.product
	$(BIN)/python -m benchmarks.timing.full_replay

# On Linux PyPI's torch brings several GB of CUDA. Without an NVIDIA GPU, take a CPU build that pip
# already knows of, or else PyTorch's own, and fall back on PyPI's only if neither can be had.
$(VENV)/.torch:
	$(PYTHON) -m venv $(VENV)
	if [ "$$(uname)" = Linux ] && ! nvidia-smi >/dev/null 2>&1; then \
	    $(BIN)/pip install -q "$(TORCH)+cpu" 2>/dev/null || \
	    $(BIN)/pip install -q --retries 1 --index-url https://download.pytorch.org/whl/cpu "$(TORCH)" || true; \
	fi
	$(BIN)/pip install -q "$(TORCH)"
	touch $@

$(VENV)/.product: setup.cfg $(VENV)/.torch
	$(BIN)/pip install -q -e .
	touch $@

$(VENV)/.ray: setup.cfg $(VENV)/.torch
	$(BIN)/pip install -q -e ".[ray]" pytest hypothesis
	touch $@

$(VENV)/.dev $(VENV)/.bench: $(VENV)/.%: setup.cfg $(VENV)/.torch
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
