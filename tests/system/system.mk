# System tests mostly sleep, so each program runs several at a time.
run/system/%: export TEST_JOBS ?= 6

COUNTED_CALLS := malloc calloc realloc recv recvmmsg
$(BUILD)/tests/system/test_library: private MODULE_LIBS += $(COUNTED_CALLS:%=-Wl,--wrap=%)

$(BUILD)/tests/system/test_monitoring: | $(BUILD)/tests/system/capped_buffers.so
$(BUILD)/tests/system/%.so: tests/system/preload/%.c
	$(call step,CC,$@) mkdir -p $(@D) && $(CC) $(LANGUAGE) $(WARNINGS) -shared -fPIC $< -o $@

.PHONY: check-threads
check: check-threads
check-threads:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O1 -g' \
	    $(BUILD)/tsan/tests/system/test_threads
	TEST_JOBS=3 TSAN_OPTIONS=halt_on_error=1 $(call run_suite,system/threads-tsan) \
	    $(BUILD)/tsan/tests/system/test_threads
