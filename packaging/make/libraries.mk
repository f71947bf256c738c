# libbaton and libbaton-relay, static and shared. `make libs install-libs` needs only libsodium.

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
OBJCOPY ?= objcopy
SOVERSION := 0

OS_SOURCES := $(call sources,common/os)
CLIENT_SOURCES := $(COMMON_SOURCES) $(OS_SOURCES) $(CLIENT_CORE_SOURCES) $(call sources,client/transport client/lib)
SERVER_SOURCES := $(COMMON_SOURCES) $(OS_SOURCES) $(SERVER_CORE_SOURCES) $(call sources,server/io)
EMBED_SOURCES := $(SERVER_SOURCES) $(call sources,server/embed)

LIBRARIES := baton baton-relay
PUBLIC_HEADERS := $(wildcard common/include/*.h client/include/*.h server/include/*.h)
LIBRARY_FILES := $(foreach suffix,a so so.$(SOVERSION) so.$(VERSION),$(LIBRARIES:%=lib%.$(suffix)))
CMAKE_FILES := baton-config.cmake baton-config-version.cmake

.PHONY: libs install-libs uninstall-libs
all: libs
libs: $(addprefix $(BUILD)/,$(LIBRARY_FILES))

# Everything in both libraries with its internal symbols visible, for tests and the project's programs.
$(BUILD)/internal.a: $(call objects,$(sort $(CLIENT_SOURCES) $(EMBED_SOURCES) $(CLUSTER_SOURCES)))
	$(call step,AR,$@)
	rm -f $@ && $(AR) qcs $@ $^

# Each library is first made one object, less what it never calls and with its internal symbols local.
# So the static library hides as much as the shared one, and a game can link both libraries.
COMPILE += $(SECTION_FLAGS)
SECTION_FLAGS ?= -ffunction-sections -fdata-sections
MERGE_FLAGS ?= -Wl,--gc-sections,--gc-keep-exported,--force-group-allocation
$(BUILD)/obj/libbaton.o: EXPORTS := baton_*
$(BUILD)/obj/libbaton.o: $(call objects,$(CLIENT_SOURCES))
$(BUILD)/obj/libbaton-relay.o: EXPORTS := baton_relay_*
$(BUILD)/obj/libbaton-relay.o: $(call objects,$(EMBED_SOURCES))
$(LIBRARIES:%=$(BUILD)/obj/lib%.o):
	$(CC) -r -nostdlib -fPIC $(SECTION_FLAGS) $(MERGE_FLAGS) $^ -o $@
	$(OBJCOPY) --wildcard --keep-global-symbol='$(EXPORTS)' $@

$(LIBRARIES:%=$(BUILD)/lib%.a): $(BUILD)/%.a: $(BUILD)/obj/%.o
	$(call step,AR,$@)
	rm -f $@ && $(AR) qcs $@ $<

$(LIBRARIES:%=$(BUILD)/lib%.so.$(VERSION)): $(BUILD)/%.so.$(VERSION): $(BUILD)/obj/%.o
	$(LINK) -shared -Wl,-soname,$*.so.$(SOVERSION) $< $(BASE_LIBS) -o $@

$(LIBRARIES:%=$(BUILD)/lib%.so.$(SOVERSION)): %.$(SOVERSION): %.$(VERSION)
	ln -sf $(<F) $@

$(LIBRARIES:%=$(BUILD)/lib%.so): %: %.$(SOVERSION)
	ln -sf $(<F) $@

# $(call install_template,DIRECTORY,FILES,DESTINATION) fills in and installs each DIRECTORY/FILE.in.
install_template = install -d '$(3)' && for file in $(2); do \
	sed -e 's|@VERSION@|$(VERSION)|' -e 's|@PREFIX@|$(PREFIX)|' -e 's|@LIBDIR@|$(LIBDIR)|' \
	    -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' $(1)/$$file.in >'$(3)'/$$file && \
	chmod 644 '$(3)'/$$file || exit; done

install-libs: libs
	install -d '$(DESTDIR)$(INCLUDEDIR)' '$(DESTDIR)$(LIBDIR)'
	install -m 644 $(PUBLIC_HEADERS) '$(DESTDIR)$(INCLUDEDIR)'
	install -m 644 $(addprefix $(BUILD)/,$(filter %.a %.$(VERSION),$(LIBRARY_FILES))) '$(DESTDIR)$(LIBDIR)'
	cp -Pf $(addprefix $(BUILD)/,$(filter %.so %.so.$(SOVERSION),$(LIBRARY_FILES))) '$(DESTDIR)$(LIBDIR)'
	$(call install_template,packaging/pkgconfig,$(LIBRARIES:=.pc),$(DESTDIR)$(LIBDIR)/pkgconfig)
	$(call install_template,packaging/cmake,$(CMAKE_FILES),$(DESTDIR)$(LIBDIR)/cmake/baton)

uninstall-libs:
	rm -f $(addprefix '$(DESTDIR)$(INCLUDEDIR)'/,$(notdir $(PUBLIC_HEADERS)))
	rm -f $(addprefix '$(DESTDIR)$(LIBDIR)'/,$(LIBRARY_FILES) $(LIBRARIES:%=pkgconfig/%.pc))
	rm -rf '$(DESTDIR)$(LIBDIR)/cmake/baton'
