# `make windows` builds both libraries and the baton command with mingw-w64, in build/windows.

WINDOWS_TRIPLET := x86_64-w64-mingw32

$(BUILD)/sodium/%/lib/libsodium.a:
	packaging/cross-sodium.sh $* $(BUILD)/sodium/$*

# $(call cross_make,TRIPLET,BUILD_DIRECTORY) is make for another platform. It links statically.
cross_make = $(MAKE) BUILD=$(2) CC=$(1)-gcc AR=$(1)-ar OBJCOPY=$(1)-objcopy SANITIZE= \
	CPPFLAGS='-isystem $(BUILD)/sodium/$(1)/include -DSODIUM_STATIC' \
	LDFLAGS='-static -L$(BUILD)/sodium/$(1)/lib'

# While it merges Windows objects the linker cannot drop unused code.
# mingw-w64's own macros trip -Wconversion.
WINDOWS_MAKE = $(call cross_make,$(WINDOWS_TRIPLET),$(BUILD)/windows) SECTION_FLAGS= MERGE_FLAGS= \
	WARNINGS='$(filter-out -Wconversion,$(WARNINGS))' BASE_LIBS='-lsodium -lws2_32 -liphlpapi'

.PHONY: windows
windows:
	packaging/install-deps.sh windows
	$(MAKE) $(BUILD)/sodium/$(WINDOWS_TRIPLET)/lib/libsodium.a
	+$(WINDOWS_MAKE) $(foreach kind,a dll,$(LIBRARIES:%=$(BUILD)/windows/lib%.$(kind))) \
		$(BUILD)/windows/baton.exe

$(BUILD)/lib%.dll $(BUILD)/lib%.dll.a: $(BUILD)/obj/lib%.o
	$(LINK) -shared -Wl,--exclude-libs,ALL,--out-implib,$(BUILD)/lib$*.dll.a $< $(BASE_LIBS) \
		-o $(BUILD)/lib$*.dll

$(BUILD)/baton.exe: $(call objects,$(call sources,client/tool)) $(BUILD)/internal.a
	$(LINK) $^ $(BASE_LIBS) -o $@
