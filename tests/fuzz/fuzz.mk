# `make fuzz` runs each target for FUZZ_SECONDS, as many at once as there are cores; choose some
# with FUZZ="relay client". A failing input is saved in tests/fuzz/regressions: fix the bug, and
# commit the input under a descriptive name, for `make test` to replay.

FUZZ ?= session client relay datagram delta record control ini token invite discovery framing stun sctp websocket redis store
FUZZ_SECONDS ?= 300

FUZZ_SOURCES := $(filter-out %/main.c %/test_replay.c,$(call sources,tests/fuzz)) \
    $(filter-out tests/sim/test_%,$(call sources,tests/sim))
FUZZ_OBJECTS = $(call objects,$(FUZZ_SOURCES) $(sort $(DAEMON_SOURCES) $(SERVER_SOURCES) $(PURE_SOURCES)))
FUZZ_WRAPPED := malloc calloc realloc free crypto_scalarmult crypto_scalarmult_base
FUZZ_LIBS = $(FUZZ_WRAPPED:%=-Wl,--wrap=%) $(DAEMON_LIBS) $(TEST_LIBS)

.PHONY: fuzz check-fuzz $(FUZZ:%=fuzz/%)
fuzz:
	packaging/install-deps.sh build test fuzz
	$(MAKE) -k -j$(shell nproc) BUILD=$(BUILD)/fuzz CC=clang CFLAGS='-O1 -g' \
	    SANITIZE=address,undefined,fuzzer-no-link $(FUZZ:%=fuzz/%)

$(BUILD)/fuzzer: $(call objects,tests/fuzz/main.c) $(FUZZ_OBJECTS)
	$(LINK) -fsanitize=fuzzer -Wl,--wrap=_ck_assert_failed $^ $(FUZZ_LIBS) -o $@

# Simulator coverage is excluded from libFuzzer's feedback.
$(BUILD)/obj/tests/sim/%.o: MODULE_FLAGS += $(if $(findstring fuzzer,$(SANITIZE)),-fno-sanitize=fuzzer-no-link)

$(FUZZ:%=fuzz/%): fuzz/%: $(BUILD)/fuzzer
	@mkdir -p $(BUILD)/corpus/$* tests/fuzz/regressions
	@FUZZ_TARGET=$* FUZZ_CORPUS=$(BUILD)/corpus/$* $< $(BUILD)/corpus/$* -max_len=16384 \
	    -max_total_time=$(FUZZ_SECONDS) -artifact_prefix=tests/fuzz/regressions/$*- -timeout=120 \
	    -report_slow_units=120 -malloc_limit_mb=64 2>$(BUILD)/$*.log \
	    || { tail -n 60 $(BUILD)/$*.log; exit 1; }
	@echo "$*: $$(grep DONE $(BUILD)/$*.log)"

$(BUILD)/tests/test_replay: $(call objects,tests/fuzz/test_replay.c tests/harness.c) $(FUZZ_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $^ $(FUZZ_LIBS) -o $@

check: check-fuzz
check-fuzz: $(BUILD)/tests/test_replay
	$(call run_suite,fuzz/replay) $<
