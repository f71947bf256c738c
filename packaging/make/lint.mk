# `make lint`: format, clang-tidy, shellcheck, mypy, purity, layers, and two compilers' warnings.
# Check one file with, say, `make tidy/server/core/room.c`.

tree = $(sort $(shell find client common server tests packaging -name node_modules -prune -o -name '$(1)' -print))
# The files in a directory named browser need Emscripten's headers, so only clang-tidy checks them.
BROWSER_SOURCES := $(shell find client common tests -path '*/browser/*.c')
LINT_SOURCES := $(filter-out $(BROWSER_SOURCES),$(call tree,*.c))
LINT_FLAGS = $(LANGUAGE) $(SDL_FLAGS)
PRODUCT_SOURCES := $(filter-out tests/%,$(LINT_SOURCES))
LAYERED_SOURCES := $(filter-out client/examples/%,$(PRODUCT_SOURCES))
lint_objects = $(patsubst %.c,$(BUILD)/lint/%.o,$(1))

# Other makefiles add to `lint-all`.
.PHONY: lint format lint-all lint-format lint-scripts lint-purity lint-layers lint-tidy lint-warnings
lint:
	packaging/install-deps.sh build lint
	$(MAKE) -j$(shell nproc) -O lint-all

lint-all: lint-format lint-scripts lint-purity lint-layers lint-warnings lint-tidy

format:
	clang-format -i $(call tree,*.[ch])

lint-format:
	$(call step,LINT,clang-format)
	clang-format --dry-run -Werror $(call tree,*.[ch])

lint-scripts:
	$(call step,LINT,shellcheck and mypy)
	shellcheck -x .ci/run $(call tree,*.sh)
	mypy --cache-dir $(BUILD)/mypy --ignore-missing-imports --no-error-summary $(call tree,*.py)

lint-purity: $(call lint_objects,$(PURE_SOURCES))
	$(call step,LINT,purity)
	tests/check-purity.sh $^

lint-layers: $(call lint_objects,$(LAYERED_SOURCES))
	$(call step,LINT,layers)
	python3 -B tests/check_layers.py $(BUILD)/lint $(LAYERED_SOURCES)

lint-tidy: $(LINT_SOURCES:%=tidy/%) $(BROWSER_SOURCES:%=tidy/%)
$(BROWSER_SOURCES:%=tidy/%): LINT_FLAGS = $(LANGUAGE) --target=wasm32-unknown-emscripten \
	--sysroot=/usr/share/emscripten/cache/sysroot -idirafter /usr/include
tidy/%:
	$(call step,TIDY,$*)
	clang-tidy --quiet --extra-arg=-fno-caret-diagnostics $* -- $(LINT_FLAGS)

lint-warnings: $(call lint_objects,$(PRODUCT_SOURCES))
$(BUILD)/lint/%.o: %.c
	$(call step,WARN,$<)
	mkdir -p $(@D)
	clang $(LINT_FLAGS) $(WARNINGS) -Werror -fsyntax-only $<
	gcc $(LINT_FLAGS) $(WARNINGS) -Werror -O2 -MMD -MP -c $< -o $@
