# The simulator counts and fails allocations: see heap.c.
$(BUILD)/tests/sim/%: MODULE_LIBS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free
$(BUILD)/tests/sim/test_state $(BUILD)/tests/sim/test_baselines: $(call objects,client/tool/workload.c)

# `make soak` runs SEEDS random fault schedules, starting at seed FIRST, in batches on every core.
SEEDS ?= 100000
FIRST ?= 1
SOAK_BATCH := 1000
COVERAGE_MIN_PERCENT := 90

.PHONY: soak coverage
soak:
	packaging/install-deps.sh build test
	$(MAKE) $(BUILD)/tests/sim/test_schedules
	@end=$$(($(FIRST) + $(SEEDS))); \
	for first in $$(seq $(FIRST) $(SOAK_BATCH) $$((end - 1))); do \
	    echo FIRST=$$first SEEDS=$$((end - first < $(SOAK_BATCH) ? end - first : $(SOAK_BATCH))); \
	done | xargs -P $(shell nproc) -L 1 sh -c \
	    'env "$$@" CK_VERBOSITY=normal $$0 && echo "$$@" passed || exit 255' \
	    $(BUILD)/tests/sim/test_schedules
	@echo "$(SEEDS) seeds passed"

coverage:
	packaging/install-deps.sh build test
	mkdir -p $(BUILD)/coverage && find $(BUILD)/coverage -name '*.gcda' -delete
	$(MAKE) -j$(shell nproc) -O BUILD=$(BUILD)/coverage CC=gcc CFLAGS='-Og --coverage' \
	    $(addprefix run/,$(filter-out system/%,$(TESTS)))
	@tests/sim/coverage.sh $(BUILD)/coverage $(COVERAGE_MIN_PERCENT) common/base common/crypto common/wire common/state common/netchan server/core server/cluster client/core
