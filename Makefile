JOB ?= jobs/mnist.yml
INVENTORY ?= inventory/local.yml
ROLE ?=
TASK ?=
ARGS ?=
PYTHON ?= $(shell for p in python3.11 python3.12 python3.13 python3.14 python3 python3.15; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$p && break; done)

BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable

# Quote a value for the shell. zsh leaves the ~ of JOB=~/job.yml alone; tfherd expands it.
quoted = '$(subst ','\'',$(value $(1)))'

.DEFAULT_GOAL := help
.PHONY: help setup deploy plan doctor status wait ls gpus compare logs shell fetch tensorboard evaluate predict export stop clean role build accuracy exports docs faults sequences schedules simulation bench test lint lock

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /\1:/p' Makefile | while IFS=: read -r name text; do printf '  %-12s %s\n' "$$name" "$$text"; done

setup: .venv/installed ## Install tfherd into .venv/

deploy: setup ## Check, ship, start, watch and collect JOB on INVENTORY
plan: setup ## Show the tasks as they would start
doctor: setup ## Check every host
status: setup ## Show where the run stands; from here to clean, JOB may be a run's name
wait: setup ## Wait until the run ends, and fail unless it succeeded
fetch: setup ## Bring the results home
tensorboard: setup ## Serve TensorBoard, and keep fetching
evaluate: setup ## Score the model on the test set
predict: setup ## Try the model on the files that ARGS names
export: setup ## Write the model for other tools, as with ARGS="--format tflite"
stop: setup ## End the run
clean: setup ## Remove the run from the hosts, and any that ARGS names
deploy plan doctor status wait fetch tensorboard evaluate predict export stop clean:
	@$(BIN)/tfherd $@ $(call quoted,JOB) -i $(call quoted,INVENTORY) $(value ARGS)

logs: setup ## Print the output of TASK, or of all tasks
	@$(BIN)/tfherd logs $(call quoted,JOB) $(call quoted,TASK) -i $(call quoted,INVENTORY) $(value ARGS)

shell: setup ## Open a shell in the folder and environment of TASK
	@$(BIN)/tfherd shell $(call quoted,JOB) $(call quoted,TASK) -i $(call quoted,INVENTORY) $(value ARGS)

ls: setup ## List every run on the hosts
gpus: setup ## Show every GPU, who holds it and who waits for it
ls gpus:
	@$(BIN)/tfherd $@ -i $(call quoted,INVENTORY) $(value ARGS)

compare: setup ## Show the fetched runs side by side, or those that JOB or ARGS name
	@$(BIN)/tfherd compare $(if $(filter file,$(origin JOB)),,$(call quoted,JOB)) $(value ARGS)

role: setup ## Run ROLE alone
	@$(BIN)/tfherd role $(call quoted,ROLE) $(call quoted,JOB) -i $(call quoted,INVENTORY) $(value ARGS)

build: setup ## Fill the cache, so that deploying needs no internet
	@$(BIN)/tfherd build $(call quoted,JOB) $(value ARGS)

accuracy: setup ## Measure test scores on real data; ARGS name its folders
	@$(BIN)/python -m benchmarks.accuracy -i $(call quoted,INVENTORY) $(value ARGS)

exports: .venv/installed-for-tests ## Export every built-in model, and run the chip makers' tools on the files
	@$(BIN)/python -m benchmarks.exports -i $(call quoted,INVENTORY) $(value ARGS)

faults: .venv/installed-for-tests ## Run the fault campaign, on SSH hosts that it makes for itself
	@$(BIN)/python -m tests.faults $(value ARGS)

sequences: .venv/installed-for-tests ## Try 100 random sequences of commands, and check that none loses a result
	@$(BIN)/python -m tests.sequences $(value ARGS)

schedules: .venv/installed-for-tests ## Play 10,000 random schedules against the queue's rules, in simulated time
	@$(BIN)/python -m tests.schedules $(value ARGS)

simulation: .venv/installed-for-tests ## Play 10,000 random faults against the launcher, on simulated hosts
	@$(BIN)/python -m tests.simulation $(value ARGS)

bench: .venv/installed-for-tests ## Measure speed against ssh, rsync, tar and tf_cnn_benchmarks
	@$(BIN)/python -m benchmarks.speed $(value ARGS)

test: lint ## Lint, then run every test; ARGS go to pytest
	$(BIN)/pytest --numprocesses=3 --dist=loadfile $(value ARGS)

lint: .venv/installed-for-tests ## Run ruff, mypy, import-linter and ansible-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	PATH="$(CURDIR)/$(BIN):$$PATH" PYTHONWARNINGS=ignore ansible-lint -q playbooks roles examples/playbooks

docs: .venv/installed-for-tests ## Write the manual's generated pages, and build it into site/
	$(BIN)/python -m tests.docs.generate
	$(BIN)/mkdocs build --strict

lock: setup ## Resolve the lock files again from what they want
	$(BIN)/python -m tfherd._runtime.relock runtimes/*.lock tests/lab/*.lock

$(BIN)/uv:
	@test -n "$(PYTHON)" && $(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || { echo "tfherd needs Python 3.11 or later. Install it, or name it: make PYTHON=/path/to/python3.11" >&2; exit 1; }
	@echo "Setup     Installing tfherd into .venv/" >&2
	@python=$$($(PYTHON) -I tfherd/_python/choose.py .venv/python) && "$$python" -m venv .venv
	@$(BIN)/python -m pip install --quiet --quiet --disable-pip-version-check 'uv>=0.13,<0.14'

.venv/installed: pyproject.toml | $(BIN)/uv
	@$(INSTALL) .
	@touch $@

.venv/installed-for-tests: .venv/installed
	@$(INSTALL) '.[test]'
	@touch $@
