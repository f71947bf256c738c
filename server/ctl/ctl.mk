# batonctl

CTL_SOURCES := $(call sources,server/ctl) common/base/escape.c common/base/room_code.c common/base/pasted_text.c \
	$(addprefix server/daemon/support/,paths.c control_socket.c)

$(BUILD)/batonctl: $(call objects,$(CTL_SOURCES))
	$(LINK) $^ $(shell $(PKG_CONFIG) --libs jansson) -o $@

all: $(BUILD)/batonctl
