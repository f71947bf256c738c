# `make bench` runs the parts that have targets. Select others with PARTS=all or PARTS='cpu wide'.
# BATON_TRACES is a directory of recorded play, and BATON_RELEASED_BUILD an earlier release's build.

BENCH := $(BUILD)/bench
bench_objects = $(call objects,$(1:%=tests/bench/%.c))
BENCH_SHARED := $(call bench_objects,samples) $(call objects,client/tool/output.c) $(WORKLOAD_OBJECT)
BENCH_PROGRAMS := $(addprefix $(BENCH)/,play play-traced presses prediction bytes enet-relay \
    embedded-relay)

PLAY_OBJECTS := $(call bench_objects,play game recording link with_baton with_enet) $(BENCH_SHARED) \
    $(call objects,client/tool/command.c)

# play links libbaton as shipped. play-traced links the internal symbols, to time press arrival.
$(BENCH)/play: $(PLAY_OBJECTS) $(BUILD)/libbaton.a $(BUILD)/internal.a
$(BENCH)/play-traced: $(PLAY_OBJECTS) $(BUILD)/internal.a
$(BENCH)/play $(BENCH)/play-traced: private MODULE_LIBS = -Wl,--wrap=bt_input_report_read -lenet -lm
BENCH_SIM := $(BENCH_SHARED) $(BUILD)/tests/sim/support.a $(BUILD)/internal.a
BENCH_SIM_LIBS = $(TEST_LIBS) -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free
$(BENCH)/presses: $(call bench_objects,presses) $(BENCH_SIM)
$(BENCH)/presses: MODULE_LIBS = -Wl,--wrap=bt_input_report_read $(BENCH_SIM_LIBS)
$(BENCH)/bytes: $(call bench_objects,bytes recording reference) $(BENCH_SIM)
$(BENCH)/bytes: MODULE_LIBS = -lzstd $(BENCH_SIM_LIBS)
$(BENCH)/prediction: $(call bench_objects,prediction) $(BENCH_SHARED) $(BUILD)/internal.a
$(BENCH)/enet-relay: $(call bench_objects,enet_relay)
$(BENCH)/enet-relay: MODULE_LIBS = -lenet
$(BENCH)/embedded-relay: $(call bench_objects,embedded_relay) $(BUILD)/internal.a

$(BENCH_PROGRAMS):
	@mkdir -p $(@D)
	$(LINK) $^ $(MODULE_LIBS) $(BASE_LIBS) -o $@

.PHONY: bench bench-programs
bench-programs: $(BENCH_PROGRAMS) $(addprefix $(BUILD)/,baton batond batonctl)

bench:
	packaging/install-deps.sh build bench
	$(MAKE) -j$(shell nproc) bench-programs
	python3 -B tests/bench/bench.py --build $(BUILD) $(PARTS)
