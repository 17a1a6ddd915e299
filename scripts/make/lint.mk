# Formatting, static analysis, and the compilation database for editors.
.PHONY: lint format
SOURCE_DIRECTORIES := src io kernels scheduler tests scripts
FORMATTED = $(foreach kind,c h inc cu cuh,$(call find,$(SOURCE_DIRECTORIES),*.$(kind)))
C_SOURCES = $(call find,$(SOURCE_DIRECTORIES),*.c)
TYPED_PYTHON = $(call find,src scripts,*.py)

format:
	clang-format-22 -i $(FORMATTED)
	$(PYTHON) -m ruff format .

lint:
	@scripts/setup.sh build test lint python
	@echo clang-format; clang-format-22 --dry-run --Werror $(FORMATTED)
	$(PYTHON) scripts/check_layers.py
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(PYTHON) -m mypy --strict $(TYPED_PYTHON)
	shellcheck .ci/run $(call find,scripts tests,*.sh) $(call find,scripts,*.sbatch)
	@$(MAKE) --no-print-directory $(JOBS) --keep-going $(addprefix tidy/,$(C_SOURCES))

# The flags with which clang tools parse the C file $(1). Vector kernels take the widest vectors.
MPI_CFLAGS = $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags mpi-c))
analysis_flags = $(SOURCE_FLAGS) $(if $(filter src/cli/mpi%,$(1)),$(MPI_CFLAGS)) \
	$(if $(filter kernels/cpu/vector/%,$(1)),-DHT_ISA=$(lastword $(ISAS)) $(ISA_FLAGS_$(lastword $(ISAS))))

tidy/%: % FORCE
	@echo '  TIDY $<'; findings=$$(clang-tidy-22 --quiet $< -- $(call analysis_flags,$<) 2>&1) || { echo "$$findings"; exit 1; }

database_entry = {"directory": "$(CURDIR)", "file": "$(1)", "command": "$(strip $(2)) -c $(1)"},
compile_commands.json: FORCE
	$(file >$@,[$(foreach source,$(C_SOURCES),$(call database_entry,$(source),$(CC) $(call analysis_flags,$(source)))) \
		$(foreach source,$(call find,kernels,*.cu),$(call database_entry,$(source),nvcc -std=c++20 -I.))])
	@sed -i 's/, *]$$/]/; s/}, */},\n/g' $@
