# `make` builds into build/ and installs nothing. The other targets are in the files included below.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
VERSION := $(shell sed -n 's/.*define BATON_VERSION "\(.*\)"/\1/p' common/include/baton_result.h)

WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
INCLUDES := -I. -Icommon/include -Iclient/include -Iserver/include
LANGUAGE := -std=c11 -D_GNU_SOURCE -DBATON_BYTES_NOINLINE $(INCLUDES)
# SANITIZE=address,undefined or SANITIZE=thread; give each its own BUILD.
SANITIZE_FLAGS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -fPIC -fvisibility=hidden $(SANITIZE_FLAGS) $(CPPFLAGS) $(CFLAGS)
LINK = $(call step,LINK,$@) $(CC) $(SANITIZE_FLAGS) $(CFLAGS) $(LDFLAGS)
BASE_LIBS ?= -lsodium -pthread

# Each step prints one short line, or with V=1 its commands.
ifneq ($(V),1)
.SILENT:
MAKEFLAGS += --no-print-directory
step = $(if $(findstring s,$(firstword -$(MAKEFLAGS))),,printf '  %-7s %s\n' '$(1)' '$(2)';)
endif

sources = $(sort $(wildcard $(addsuffix /*.c,$(1))))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

COMMON_SOURCES := $(call sources,$(addprefix common/,base crypto wire state netchan))
CLIENT_CORE_SOURCES := $(call sources,client/core client/core/*)
SERVER_CORE_SOURCES := $(call sources,server/core)
CLUSTER_SOURCES := $(call sources,server/cluster)
PURE_SOURCES := $(COMMON_SOURCES) $(CLIENT_CORE_SOURCES) $(SERVER_CORE_SOURCES) $(CLUSTER_SOURCES)

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:
all:

clean:
	rm -rf $(BUILD)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(call step,CC,$<)
	$(COMPILE) $(MODULE_FLAGS) -MMD -MP -c $< -o $@

# The libraries come first, since the rest names their sources.
include packaging/make/libraries.mk
include $(filter-out %/libraries.mk,$(wildcard packaging/make/*.mk))
include $(wildcard client/*/*.mk server/*/*.mk tests/*.mk tests/*/*.mk)
-include $(shell find $(BUILD)/obj $(BUILD)/lint -name '*.d' 2>/dev/null)
