# `make demo-web` serves arena with a relay. With DEMO_ADDRESS=192.168.1.5, the LAN can join.

DEMO_ADDRESS ?= 127.0.0.1

$(WEB)/arena/arena.mjs: $(call sources,client/examples/arena) client/examples/chat_log.c \
		$(wildcard client/examples/arena/*.h) $(WEB_LIBRARIES) $(WEB_PREFIX)/lib/libSDL2.a
	$(EMCC_LINK) -isystem $(WEB_PREFIX)/include/SDL2 -sINVOKE_RUN=0 -sEXPORTED_RUNTIME_METHODS=callMain \
		$(filter %.c %.a,$^) -o $@

$(WEB)/arena/index.html: client/examples/web/index.html
	install -D -m 644 $< $@

$(WEB)/arena/page.mjs: client/examples/web/page.ts $(NODE_MODULES)
	$(BUNDLE)

$(WEB)/tools/demo.mjs: $(addprefix client/examples/web/,demo.ts static_server.ts) $(NODE_MODULES)
	$(BUNDLE) --platform node

.PHONY: demo-web web-demo-files
web-demo-files: $(addprefix $(WEB)/arena/,arena.mjs index.html page.mjs) $(WEB)/tools/demo.mjs $(BUILD)/batond

demo-web:
	packaging/install-deps.sh build web
	$(MAKE) -j$(shell nproc) web-demo-files
	node $(WEB)/tools/demo.mjs $(BUILD) $(DEMO_ADDRESS)
