# Needs Python 3.11 or later, make and a POSIX shell. Every target builds the environment it needs, in .venv.
PYTHON ?= python3
PROTOCOL ?= protocols/delivery.yaml
BIN := .venv/bin
STEPS := simulate split audit select freeze stress report run status verify

.PHONY: help demo test lint faults bench score $(STEPS)

help:
	@echo 'make demo      run the delivery study from start to finish'
	@echo 'make test      run the tests of this project'
	@echo 'make lint      run ruff, mypy and the check of imports'
	@echo 'make faults    run the slow tests: long campaigns of races, kills and full disks, and large public files'
	@echo 'make bench     time deliverycli beside its peers (DATA=folder adds the public files)'
	@echo 'make STEP PROTOCOL=study.yaml [FLAGS=...], where STEP is one of'
	@echo '               $(STEPS), or score for `deliverycli test`'

# The demo has a ledger of its own, so it works in CI and leaves yours alone.
demo: export DELIVERYCLI_HOME ?= $(CURDIR)/.demo-ledger
demo: .venv/with-core
	@$(BIN)/deliverycli run protocols/delivery.yaml --final

$(STEPS): .venv/with-core
	@$(BIN)/deliverycli $@ "$(PROTOCOL)" $(FLAGS)

score: .venv/with-core
	@$(BIN)/deliverycli test "$(PROTOCOL)" $(FLAGS)

# Many tests start a process, which would compile the package again wherever Python writes no bytecode.
test: .venv/with-test
	$(BIN)/python -m compileall -q deliverycli
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

faults: .venv/with-test
	$(BIN)/pytest -q -n auto --maxprocesses 4 -m thorough

lint: .venv/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/with-bench
	$(BIN)/python -m benchmarks.trees $(if $(DATA),"$(DATA)")
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.ledger_speed
	$(BIN)/python -m benchmarks.accuracy $(if $(DATA),"$(DATA)") --rows 1000000
	$(if $(DATA),$(BIN)/python -m benchmarks.accuracy "$(DATA)" --effort thorough --metric rmse --peer autogluon_best)
	$(if $(DATA),$(BIN)/python -m benchmarks.totals "$(DATA)")
	$(if $(DATA),$(BIN)/python -m benchmarks.quantiles "$(DATA)")

$(BIN)/python:
	@$(PYTHON) -m venv .venv

.venv/with-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo 'Installing into .venv; this takes a minute or two, once.' >&2
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt \
		--editable '.$(if $(filter core,$*),,[$*])' >&2
	@touch $@
