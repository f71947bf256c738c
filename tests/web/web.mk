# `make test-web` and `make bench-web` run Chromium and Firefox. FILTER is a regular expression that
# selects tests or measurements by name.

WEB_TEST_FILES = $(addprefix $(WEB)/test/,index.html game.mjs member.mjs baton.mjs) $(WEB)/native-member \
	$(BUILD)/batond $(BUILD)/batonctl
run_in_namespaces = BATON_BUILD=$(abspath $(BUILD)) tests/web/run.sh

$(WEB)/native-member: $(call objects,tests/web/member.c tests/web/press_log.c) $(BUILD)/internal.a
	@mkdir -p $(@D)
	$(LINK) $^ -Wl,--wrap=bt_input_report_read $(BASE_LIBS) -o $@

$(WEB)/test/member.mjs: tests/web/member.c $(WEB_LIBRARIES)
	$(EMCC_LINK) $^ -o $@

$(WEB)/test/index.html: tests/web/index.html
	install -D -m 644 $< $@

$(WEB)/test/baton.mjs: $(WEB)/baton.mjs
	install -D -m 644 $< $(WEB)/baton.wasm -t $(@D)

$(WEB)/test/game.mjs: tests/web/game.ts tests/web/member_protocol.ts $(NODE_MODULES)
	$(BUNDLE) --no-tsconfig --external baton

# The link lets Node find Puppeteer.
$(WEB)/tools/main.mjs $(WEB)/tools/bench.mjs: $(WEB)/tools/%.mjs: tests/web/%.ts \
		$(wildcard tests/web/*.ts client/examples/web/*.ts) $(NODE_MODULES)
	$(BUNDLE) --platform node --external puppeteer-core
	ln -sfn $(abspath $(PACKAGE)/node_modules) $(@D)/node_modules

.PHONY: test-web bench-web
test-web:
	packaging/install-deps.sh build web web-test
	$(MAKE) -j$(shell nproc) $(WEB_TEST_FILES) $(WEB)/tools/main.mjs web-demo-files
	$(run_in_namespaces) --test-reporter=spec $(if $(FILTER),--test-name-pattern='$(FILTER)') $(WEB)/tools/main.mjs

bench-web:
	packaging/install-deps.sh build web web-test
	$(MAKE) -j$(shell nproc) $(WEB_TEST_FILES) $(WEB)/tools/bench.mjs
	$(run_in_namespaces) $(WEB)/tools/bench.mjs '$(FILTER)'
