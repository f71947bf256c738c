# The system tests of accounts get their keys and tokens from npm's jose.

$(BUILD)/tokens/backend.mjs: $(addprefix tests/tokens/,backend.mjs package.json package-lock.json)
	$(call step,NPM,$(@D))
	mkdir -p $(@D) && cp $(filter %.json,$^) $(@D)
	cd $(@D) && npm ci --silent --ignore-scripts --no-audit --no-fund
	cp $< $@

run/system/test_accounts: $(BUILD)/tokens/backend.mjs
