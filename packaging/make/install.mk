# `make install` and `make uninstall`: the programs, their units, settings and manual, and the
# libraries. They honour PREFIX and DESTDIR.

BINDIR ?= $(PREFIX)/bin
SBINDIR ?= $(PREFIX)/sbin
MANDIR ?= $(PREFIX)/share/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d
SYSCONFDIR ?= $(if $(filter /usr /usr/local,$(PREFIX)),,$(PREFIX))/etc

MAN_PAGES := $(patsubst packaging/man/%.scd,%,$(wildcard packaging/man/*.scd))
installed_page = '$(DESTDIR)$(MANDIR)/man$(subst .,,$(suffix $(1)))/$(1)'
INSTALLED_CONFIG = '$(DESTDIR)$(SYSCONFDIR)/baton/batond.ini'
# Instances share what `systemctl edit batond` writes, which may hold the password credential.
SERVICE_DROP_INS := /etc/systemd/system/batond.service.d

# $(call write_unit,NAME,MORE_SED_OPTIONS)
write_unit = sed -e 's|=/usr/sbin/|=$(SBINDIR)/|' -e 's|=/usr/bin/|=$(BINDIR)/|' \
	-e 's| /etc/| $(SYSCONFDIR)/|' $(2) packaging/systemd/batond.service | \
	install -D -m 644 /dev/stdin '$(DESTDIR)$(UNITDIR)/$(1)'

.PHONY: man install uninstall
man: $(MAN_PAGES:%=$(BUILD)/man/%)

$(BUILD)/man/%: packaging/man/%.scd conf/batond.ini
	@command -v scdoc >/dev/null || { echo 'The manual needs scdoc: install it.' >&2; exit 1; }
	@mkdir -p $(@D)
	$(call step,MAN,$@)
	awk -f packaging/man/settings.awk $< | scdoc >$@

install: install-libs man $(addprefix $(BUILD)/,batond batonctl baton)
	install -D $(BUILD)/batond -t '$(DESTDIR)$(SBINDIR)'
	install -D $(BUILD)/batonctl $(BUILD)/baton -t '$(DESTDIR)$(BINDIR)'
	$(foreach page,$(MAN_PAGES),install -D -m 644 $(BUILD)/man/$(page) $(call installed_page,$(page)) &&) :
	$(call write_unit,batond.service)
	$(call write_unit,batond@.service,-f packaging/systemd/template.sed)
	$(call write_unit,batond-core@.service,-f packaging/systemd/core.sed)
	install -m 644 packaging/systemd/batond-cores.service '$(DESTDIR)$(UNITDIR)'
	ln -sfn $(SERVICE_DROP_INS) '$(DESTDIR)$(UNITDIR)/batond-core@.service.d'
	install -D -m 644 packaging/systemd/batond.sysusers '$(DESTDIR)$(SYSUSERSDIR)/batond.conf'
	test -e $(INSTALLED_CONFIG) || install -D -m 640 conf/batond.ini $(INSTALLED_CONFIG)
	chmod o= $(INSTALLED_CONFIG)
	$(if $(DESTDIR),,test "$$(id -u)" != 0 || ldconfig)
	$(if $(DESTDIR),,@echo 'To start the service: systemd-sysusers && systemctl enable --now batond')

# The key stays, and so do settings that were edited.
uninstall: uninstall-libs
	rm -f '$(DESTDIR)$(SBINDIR)/batond' $(addprefix '$(DESTDIR)$(BINDIR)'/,batonctl baton)
	rm -f $(foreach page,$(MAN_PAGES),$(call installed_page,$(page)))
	rm -f $(addprefix '$(DESTDIR)$(UNITDIR)'/,batond.service batond@.service \
		batond-cores.service batond-core@.service batond-core@.service.d)
	rm -f '$(DESTDIR)$(SYSUSERSDIR)/batond.conf'
	! cmp -s conf/batond.ini $(INSTALLED_CONFIG) || rm $(INSTALLED_CONFIG)
