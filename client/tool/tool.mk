# The baton command.

TOOL_SOURCES := $(call sources,client/tool)
WORKLOAD_OBJECT := $(call objects,client/tool/workload.c)

all: $(BUILD)/baton

# `baton watch` reads the layout inside a handle, so the tool links the internal symbols.
$(BUILD)/baton: $(call objects,$(TOOL_SOURCES)) $(BUILD)/internal.a
	$(LINK) $^ $(BASE_LIBS) -lm -o $@

$(BUILD)/tests/unit/test_delta: $(WORKLOAD_OBJECT)
$(BUILD)/tests/unit/test_bot_checks: $(WORKLOAD_OBJECT) $(call objects,client/tool/verify.c)
$(BUILD)/tests/system/test_tool: $(WORKLOAD_OBJECT)
