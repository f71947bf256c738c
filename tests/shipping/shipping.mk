# Tests every way to link the libraries (part of `make test`), and interoperability between builds
# for different platforms (`make test-cross`).

EMULATED_TRIPLETS := s390x-linux-gnu i686-linux-gnu
CMAKE_TRIPLETS := x86_64-linux-musl aarch64-macos x86_64-freebsd
SHIPPING_GAME = $(LINK) -std=c99 $(WARNINGS) $(INCLUDES) $(filter %.c %.a,$^) $(BASE_LIBS) -o $@

.PHONY: check-libraries test-cross
check: check-libraries
check-libraries:
	$(call run_suite,shipping/libraries) tests/shipping/check-libraries.sh $(BUILD)/plain

$(BUILD)/shipping-game $(BUILD)/shipping-game.exe: tests/shipping/game.c $(LIBRARIES:%=$(BUILD)/lib%.a)
	$(SHIPPING_GAME)

$(BUILD)/shipping-game-dll.exe: tests/shipping/game.c $(LIBRARIES:%=$(BUILD)/lib%.dll.a)
	$(SHIPPING_GAME)

$(BUILD)/resets.exe: tests/shipping/resets.c $(BUILD)/internal.a
	$(LINK) $(LANGUAGE) $(WARNINGS) -Wl,--wrap=__imp_WSAIoctl $^ $(BASE_LIBS) -o $@

test-cross: windows
	packaging/install-deps.sh build cross
	$(MAKE) $(BUILD)/shipping-game $(BUILD)/batond $(EMULATED_TRIPLETS:%=emulated/%)
	$(MAKE) $(BUILD)/zig/bin/zig
	PATH="$(abspath $(BUILD))/zig/bin:$$PATH" $(MAKE) $(CMAKE_TRIPLETS:%=cmake/%)
	+$(WINDOWS_MAKE) $(addprefix $(BUILD)/windows/,shipping-game.exe shipping-game-dll.exe resets.exe)
	tests/shipping/check-platforms.sh $(BUILD)

emulated/%: $(BUILD)/sodium/%/lib/libsodium.a
	+$(call cross_make,$*,$(BUILD)/$*) $(BUILD)/$*/shipping-game

# Zig carries the headers and library stubs of macOS and FreeBSD. Debian does not package it.
$(BUILD)/zig/bin/zig:
	micromamba create -q -y -p $(abspath $(BUILD))/zig -c conda-forge zig=0.15

cmake/%: $(BUILD)/sodium/%/lib/libsodium.a
	$(call step,CMAKE,$*)
	tests/shipping/cross-cmake.sh $* $(abspath $(BUILD))
