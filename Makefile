PYTHON ?= python3
VENV ?= .venv

.PHONY: demo test lint bench install

demo: install
	$(VENV)/bin/fedtap run quick
	$(VENV)/bin/fedtap report results/quick

# The tests start many processes, which should not each compile fedtap. The slow files come early.
test: install
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 \
		$(VENV)/bin/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: install
	$(VENV)/bin/python -m benchmarks.peers $(BENCH)

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
