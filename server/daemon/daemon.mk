# batond

DAEMON_SOURCES := $(filter-out %/main.c,$(call sources,server/daemon server/daemon/* server/web)) $(CLUSTER_SOURCES)
DAEMON_LIBS = -lev -lhttp_parser -lwslay $(shell $(PKG_CONFIG) --libs gnutls hiredis inih jansson libmicrohttpd libsystemd)

# Inlining across files saves 4% of batond's CPU time. It has its own objects, so that the libraries
# stay small and link with any toolchain.
LTO_FLAGS ?= -flto=auto

$(BUILD)/obj/batond/%.o: %.c
	@mkdir -p $(@D)
	$(call step,CC,$<)
	$(COMPILE) -UBATON_BYTES_NOINLINE $(LTO_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/batond: $(call objects,$(addprefix batond/,server/daemon/main.c $(DAEMON_SOURCES) $(SERVER_SOURCES)))
	$(LINK) $(LTO_FLAGS) $^ $(DAEMON_LIBS) $(BASE_LIBS) -o $@

all: $(BUILD)/batond

# These tests link the daemon's objects.
DAEMON_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_daemon_*.c tests/*/test_web_*.c))
$(DAEMON_TESTS): $(call objects,$(DAEMON_SOURCES))
$(DAEMON_TESTS): MODULE_LIBS = $(DAEMON_LIBS)
