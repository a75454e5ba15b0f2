# Every target sets up what it needs. PYTHON=... uses that interpreter instead of .venv.
PROFILE ?= quick
DEVICE ?= auto
RUN ?= runs/paper

ifeq ($(origin PYTHON), undefined)
PYTHON := .venv/bin/python
READY := .venv/ready
endif
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))

.PHONY: reproduce test test-lowest lint lab notebooks publish checks bench weights pins FORCE

reproduce: $(READY)
	$(PYTHON) -m gcso reproduce --profile $(PROFILE) --device $(DEVICE) $(ARGS)

test: export GCSO_OFFLINE = 1
test: $(READY)
	$(PYTHON) -m pytest -q -n 2 --dist loadfile --nbval --nbval-current-env tests notebooks

# The tests, in an environment of their own with each library at its declared lower bound.
test-lowest: export GCSO_OFFLINE = 1
test-lowest: .venv-lowest/ready
	.venv-lowest/bin/python -m pytest -q $(or $(ARGS),-n 2 --dist loadfile tests)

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

# After a stage's version is raised: one fresh record of each method that uses it, for the tests.
checks: $(READY)
	$(PYTHON) -m gcso.reproduction.report.checks $(ARGS)

bench: $(READY)
	$(if $(READY),$(PYTHON) -m pip install --quiet --constraint requirements.txt --editable '.[bench]')
	$(PYTHON) -m benchmarks $(ARGS)

# Train the open-world calibrator's judges anew, on simulated problems.
weights: $(READY)
	$(PYTHON) -m gcso.reproduction.simulation.refit

# Pin what is installed.
pins:
	$(PYTHON) .ci/pins.py installed > requirements.txt

# A .venv whose interpreter is gone is set up again. One that another interpreter made is cleared
# first, since venv would keep the old one.
WHICH_PYTHON := 'import sys; print(sys.version, sys.base_prefix)'
VENV_PYTHON := $(shell .venv/bin/python -c $(WHICH_PYTHON) 2>/dev/null)

.venv/ready: requirements.txt pyproject.toml $(if $(VENV_PYTHON),,FORCE)
	rm -f $@
	[ "$(VENV_PYTHON)" = "$$(python3 -c $(WHICH_PYTHON))" ] || python3 -m venv --clear .venv
	.venv/bin/python -m ensurepip > /dev/null
	.venv/bin/python -m pip install --quiet --constraint requirements.txt --editable '.[dev]'
	touch $@

.venv-lowest/ready: pyproject.toml
	python3 -m venv --clear .venv-lowest
	python3 .ci/pins.py lowest > .venv-lowest/pins.txt
	.venv-lowest/bin/python -m pip install --quiet --no-compile \
		--constraint .venv-lowest/pins.txt --editable '.[cluster]' pytest pytest-xdist nbval openpyxl
	touch $@
