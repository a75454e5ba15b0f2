# Every target sets up what it needs. PYTHON=... uses that interpreter instead of .venv.
PROFILE ?= quick
DEVICE ?= auto
RUN ?= runs/paper

ifeq ($(origin PYTHON), undefined)
PYTHON := .venv/bin/python
READY := .venv/ready
endif
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))

.PHONY: reproduce test lint lab notebooks publish bench weights pins

reproduce: $(READY)
	$(PYTHON) -m gcso reproduce --profile $(PROFILE) --device $(DEVICE) $(ARGS)

test: export GCSO_OFFLINE = 1
test: $(READY)
	$(PYTHON) -m pytest -q -n 2 --dist loadfile --nbval --nbval-current-env tests notebooks

lint: $(READY)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy

lab: $(READY)
	$(PYTHON) -m jupyterlab notebooks

# Re-execute the committed notebooks, and rebuild reports/ from the committed records.
notebooks: $(READY)
	$(PYTHON) -m gcso.reproduction.report.publish

# The same, after the records in RUN have replaced the committed ones.
publish: $(READY)
	$(PYTHON) -m gcso.reproduction.report.publish $(RUN)

bench: $(READY)
	$(PYTHON) -m benchmarks $(ARGS)

# Train the open-world calibrator's judges anew, on simulated problems.
weights: $(READY)
	$(PYTHON) -m gcso.reproduction.simulation.refit

# Pin what is installed. Torch's own needs differ by platform, so they are left to it.
pins:
	$(PYTHON) -m pip freeze --exclude-editable | sed 's/+.*//' | grep -Ev '^(nvidia|cuda|triton)' > requirements.txt

.venv/ready: requirements.txt pyproject.toml
	python3 -m venv .venv
	.venv/bin/python -m pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@
