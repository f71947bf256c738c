# The example games and the programs of the guide. They use only the public headers and libraries.

EXAMPLES := client/examples
EXAMPLE_LIBRARIES := $(BUILD)/libbaton.a $(BUILD)/libbaton-relay.a
example_objects = $(call objects,$(filter-out %/main.c,$(call sources,$(EXAMPLES)/$(1))))
CHAT_LOG_OBJECTS := $(call objects,$(EXAMPLES)/chat_log.c)
CIRCLES_OBJECTS := $(call example_objects,circles) $(CHAT_LOG_OBJECTS)
ARENA_OBJECTS := $(call example_objects,arena) $(CHAT_LOG_OBJECTS)
SDL_FLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags sdl2))
SDL_LIBS = $(shell $(PKG_CONFIG) --libs sdl2) -lm

$(BUILD)/obj/$(EXAMPLES)/%.o: LANGUAGE := $(filter-out -I.,$(LANGUAGE))
$(BUILD)/obj/$(EXAMPLES)/arena/%.o: MODULE_FLAGS = $(SDL_FLAGS)

$(BUILD)/circles: $(call objects,$(EXAMPLES)/circles/main.c)
$(BUILD)/circles-demo: $(call objects,$(call sources,$(EXAMPLES)/demo))
$(BUILD)/circles $(BUILD)/circles-demo: $(CIRCLES_OBJECTS) $(EXAMPLE_LIBRARIES)
	$(LINK) $(filter %.o,$^) $(EXAMPLE_LIBRARIES) $(shell $(PKG_CONFIG) --libs ncursesw) $(BASE_LIBS) -o $@

$(BUILD)/arena: $(call objects,$(EXAMPLES)/arena/main.c) $(ARENA_OBJECTS) $(EXAMPLE_LIBRARIES)
	$(LINK) $^ $(SDL_LIBS) $(BASE_LIBS) -o $@

GUIDE_SUPPORT := $(EXAMPLES)/guide/engine.c $(EXAMPLES)/guide/loop.c
GUIDE_PROGRAMS := $(patsubst $(EXAMPLES)/%.c,$(BUILD)/%,$(filter-out $(GUIDE_SUPPORT),$(call sources,$(EXAMPLES)/guide)))

$(BUILD)/guide/%: $(BUILD)/obj/$(EXAMPLES)/guide/%.o $(call objects,$(GUIDE_SUPPORT)) $(EXAMPLE_LIBRARIES)
	@mkdir -p $(@D)
	$(LINK) $^ $(BASE_LIBS) -o $@

DEMO_PROGRAMS := $(BUILD)/batond $(BUILD)/circles $(BUILD)/circles-demo

.PHONY: demo arena guide
all: $(BUILD)/circles
guide: $(BUILD)/batond $(GUIDE_PROGRAMS)

demo:
	@packaging/install-deps.sh build
	@$(MAKE) -s -j$(shell nproc) $(DEMO_PROGRAMS)
	@$(BUILD)/circles-demo

arena:
	@packaging/install-deps.sh build arena
	@$(MAKE) -s -j$(shell nproc) $(BUILD)/arena
	@echo "Run $(BUILD)/arena"
