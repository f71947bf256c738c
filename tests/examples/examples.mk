# End-to-end tests of the example games and the guide; `make check-examples` runs only these.
# They broadcast, so each test class gets its own network namespace.

EXAMPLE_SUITES := Demo Circles Guide Docs
.PHONY: check-examples check-arena $(EXAMPLE_SUITES:%=check-examples/%)
check: check-examples
check-examples: check-arena $(EXAMPLE_SUITES:%=check-examples/%)

check-examples/Demo check-examples/Circles: $(DEMO_PROGRAMS)
check-examples/Guide: $(BUILD)/batond $(BUILD)/circles $(GUIDE_PROGRAMS)
$(EXAMPLE_SUITES:%=check-examples/%): check-examples/%:
	$(call run_suite,examples/$*) unshare -rnm python3 -B tests/examples/test_examples.py -q $*

$(BUILD)/obj/tests/examples/%.o: MODULE_FLAGS = $(SDL_FLAGS)
$(BUILD)/tests/test_arena: $(call objects,tests/examples/test_arena.c tests/harness.c) $(ARENA_OBJECTS) $(EXAMPLE_LIBRARIES)
	@mkdir -p $(@D)
	$(LINK) $^ $(SDL_LIBS) $(TEST_LIBS) -o $@

check-arena: $(BUILD)/tests/test_arena $(BUILD)/arena
	$(call run_suite,examples/arena) unshare -rn sh -c 'ip link set lo up && exec $<'
