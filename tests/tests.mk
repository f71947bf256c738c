# Each tests/{unit,sim,system}/test_*.c is a program; the other C files beside it are its support.
# Run one with, say, `make run/sim/test_input`.

TEST_TIERS := unit sim system
TESTS := $(patsubst tests/%.c,%,$(wildcard $(TEST_TIERS:%=tests/%/test_*.c)))
TEST_LIBS = $(shell $(PKG_CONFIG) --libs check) $(BASE_LIBS) -lm
test_support = $(filter-out tests/$(1)/test_%,$(call sources,tests/$(1)))

define test_tier_rules
$(BUILD)/tests/$(1)/support.a: $(call objects,tests/harness.c $(call test_support,$(1)))
	@mkdir -p $$(@D)
	rm -f $$@ && $(AR) qcs $$@ $$^

$(BUILD)/tests/$(1)/%: $(BUILD)/obj/tests/$(1)/%.o $(BUILD)/tests/$(1)/support.a $(BUILD)/internal.a
	$$(LINK) $$(filter %.o,$$^) $$(filter %.a,$$^) $$(MODULE_LIBS) $$(TEST_LIBS) -o $$@
endef
$(foreach tier,$(TEST_TIERS),$(eval $(call test_tier_rules,$(tier))))

# $(call run_suite,NAME) COMMAND runs and counts tests, which find the programs through BATON_BUILD.
run_suite = BATON_BUILD=$(abspath $(BUILD)) tests/run-suite.sh $(1)

$(addprefix run/,$(filter system/%,$(TESTS))): all
$(TESTS:%=run/%): run/%: $(BUILD)/tests/%
	$(call run_suite,$*) $<

# Other makefiles add to `check` what is not a Check program.
.PHONY: test check $(TESTS:%=run/%)
check: $(TESTS:%=run/%)

test:
	packaging/install-deps.sh build test
	mkdir -p $(BUILD) && : >$(BUILD)/test-results
	TEST_RESULTS=$(abspath $(BUILD))/test-results $(MAKE) -k -j$(shell nproc) -O \
	    BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g' check; status=$$?; \
	awk '{ passed += $$1; failed += $$2 } END { printf "%d passed, %d failed\n", passed, failed }' \
	    $(BUILD)/test-results; exit $$status
