# `make stress` floods a relay as native clients and as browsers, then
# churns one for CHURN_SECONDS. STRESS=flood selects one part.
# It measures in real time and needs two idle cores.

STRESS ?= flood web churn
CHURN_SECONDS ?= 600
STRESS_PROGRAMS := stress/flood stress/web_flood stress/churn stress/probe

$(BUILD)/stress/%: $(BUILD)/obj/tests/stress/%.o $(BUILD)/internal.a
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(filter %.a,$^) $(MODULE_LIBS) $(BASE_LIBS) -o $@

$(BUILD)/stress/web_flood: $(call objects,tests/system/webrtc_client.c server/web/sctp.c server/web/crc32.c)
$(BUILD)/stress/web_flood: MODULE_LIBS = -lgnutls

.PHONY: stress
stress:
	packaging/install-deps.sh build test
	$(MAKE) -j$(shell nproc) $(addprefix $(BUILD)/,batond batonctl baton $(STRESS_PROGRAMS))
	@for part in $(STRESS); do \
	    unshare -rnp --kill-child --mount-proc python3 -B tests/stress/stress.py $$part \
	        --build $(BUILD) --churn-seconds $(CHURN_SECONDS) || exit; \
	done
