# `make web` builds libbaton with Emscripten, and the TypeScript package around it, in build/web.

WEB := $(BUILD)/web
PACKAGE := client/typescript
NODE_MODULES := $(PACKAGE)/node_modules/.package-lock.json
NODE_BIN := $(abspath $(PACKAGE)/node_modules/.bin)

# libsodium and SDL2 are built once for each version of Emscripten and of the script.
WEB_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/baton
WEB_PREFIX := $(WEB_CACHE)/web-$(firstword $(shell cat packaging/web-libraries.sh \
	/usr/share/emscripten/emscripten-version.txt 2>/dev/null | cksum))

# Debian's Emscripten needs Debian's Node modules, whichever Node runs it.
EMSCRIPTEN_ENV := NODE_PATH=/usr/share/nodejs
EMCC = $(EMSCRIPTEN_ENV) emcc $(LANGUAGE) $(WARNINGS) -isystem $(WEB_PREFIX)/include
WEB_LIBRARIES := $(WEB)/libbaton.a $(WEB)/libsodium.a
EMCC_LINK = $(call step,EMCC,$@) mkdir -p $(@D) && $(EMCC) -Os -sALLOW_MEMORY_GROWTH -sWASM_BIGINT \
	-sMODULARIZE -sEXPORT_ES6 -sENVIRONMENT=web,worker -sTOTAL_STACK=1MB
BUNDLE = $(call step,BUNDLE,$@) $(NODE_BIN)/rolldown $< --file $@ --logLevel silent >/dev/null
WEB_SOURCES := $(CLIENT_SOURCES) $(call sources,common/os/browser client/lib/browser client/transport/browser)
WEB_HEADERS := $(shell find common client/core client/include client/lib client/transport -name '*.h')

.PHONY: web lint-web
web:
	packaging/install-deps.sh web
	$(MAKE) -j$(shell nproc) $(WEB)/baton.mjs

$(WEB_PREFIX)/lib/lib%.a:
	$(call step,EMCC,$@)
	$(EMSCRIPTEN_ENV) packaging/web-libraries.sh $* $(WEB_PREFIX)

$(WEB)/libsodium.a: $(WEB_PREFIX)/lib/libsodium.a
	install -D -m 644 $< $@

$(WEB)/libbaton.a: $(WEB)/libsodium.a $(WEB_SOURCES) $(WEB_HEADERS) client/CMakeLists.txt
	$(call step,CMAKE,$@)
	$(EMSCRIPTEN_ENV) emcmake cmake -S client -B $(WEB)/cmake -DCMAKE_BUILD_TYPE=MinSizeRel \
		-DCMAKE_C_FLAGS='$(WARNINGS)' -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
		-DSODIUM_INCLUDE_DIR=$(WEB_PREFIX)/include -DSODIUM_LIBRARY=$(abspath $<) >$(WEB)/cmake.log 2>&1 || \
		{ cat $(WEB)/cmake.log; false; }
	+$(EMSCRIPTEN_ENV) cmake --build $(WEB)/cmake
	cp $(WEB)/cmake/libbaton.a $@

$(NODE_MODULES): $(PACKAGE)/package-lock.json
	$(call step,NPM,$(@D))
	cd $(PACKAGE) && npm ci --silent --ignore-scripts --no-audit --no-fund

# A browser optimizes a small function only after many calls, so one that runs once a frame is best inlined.
INLINING := -sBINARYEN_EXTRA_PASSES=--always-inline-max-function-size=28,--inlining-optimizing
# It exports the functions that the package declares in wasm.ts.
$(WEB)/module/baton.mjs: $(PACKAGE)/browser/callbacks.c $(WEB_LIBRARIES) $(PACKAGE)/src/wasm.ts
	$(EMCC_LINK) $(INLINING) -sFILESYSTEM=0 $(filter %.c %.a,$^) -o $@ \
		-sEXPORTED_FUNCTIONS=_malloc,_free,_baton_new_object$$( \
		sed -n "s/^  | '\(.*\)'.*/,_baton_\1/p" $(PACKAGE)/src/wasm.ts | tr -d '\n')

# `npm pack` takes $(PACKAGE)/build.
$(WEB)/baton.mjs: $(WEB)/module/baton.mjs $(wildcard $(PACKAGE)/src/*.ts) $(NODE_MODULES)
	$(call step,BUNDLE,$@)
	rm -rf $(PACKAGE)/build
	cd $(PACKAGE) && LIBBATON_MODULE=$(abspath $<) $(NODE_BIN)/rolldown --config --logLevel silent >/dev/null
	$(NODE_BIN)/tsc --project $(PACKAGE)/tsconfig.build.json
	cp $(<D)/baton.wasm LICENSE $(PACKAGE)/build
	cp $(PACKAGE)/build/baton.wasm $(PACKAGE)/build/baton.mjs $(WEB)

TYPESCRIPT_SOURCES = $(shell find client tests \( -name node_modules -o -name build \) -prune -o -name '*.ts' -print)
lint-all: lint-web
lint-web: $(NODE_MODULES)
	$(call step,LINT,tsc and ESLint and Prettier)
	$(NODE_BIN)/tsc --project $(PACKAGE)
	$(NODE_BIN)/eslint --config $(PACKAGE)/eslint.config.js $(TYPESCRIPT_SOURCES)
	$(NODE_BIN)/prettier --config $(PACKAGE)/.prettierrc.json --log-level warn --check $(TYPESCRIPT_SOURCES)
