# A second implementation of the protocol plays against batond. Debian's Python has its modules.

.PHONY: check-protocol
check: check-protocol
check-protocol: $(BUILD)/batond $(BUILD)/tests/protocol/master
	PYTHONPATH=tests/examples $(call run_suite,protocol) unshare -rn sh -c \
	    'ip link set lo up && exec /usr/bin/python3 -B tests/protocol/test_client.py -q'

$(BUILD)/tests/protocol/master: $(call objects,tests/protocol/master.c) $(BUILD)/libbaton.a
	@mkdir -p $(@D)
	$(LINK) $^ $(BASE_LIBS) -o $@
