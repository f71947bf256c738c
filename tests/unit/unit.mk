# The fixture counts what the message engine allocates, and makes allocations fail.
$(addprefix $(BUILD)/tests/unit/,test_messages test_congestion test_message_faults): \
	MODULE_LIBS += -Wl,--wrap=malloc,--wrap=calloc,--wrap=free
$(BUILD)/tests/unit/test_udp_transport: MODULE_LIBS += -Wl,--wrap=bt_relay_receive,--wrap=bt_os_udp_send_batch
$(BUILD)/tests/unit/test_packet_protection: MODULE_LIBS = -ljansson
