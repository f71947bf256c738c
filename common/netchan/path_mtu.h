/* Detects a path that silently drops large datagrams (an MTU black hole), in either direction.
 *
 * Each end reports the size of the largest packet that it has received lately. A sender whose large
 * packet goes unreported sends pairs of probes, one padded to that size and one small. If only the
 * small ones arrive, both ends lower their limit. Traffic within BT_PACKET_MIN_BYTES causes no
 * report and no probe. */
#ifndef BT_PATH_MTU_H
#define BT_PATH_MTU_H

#include "common/wire/frame.h"

typedef enum bt_path_mtu_state {
    BT_PATH_MTU_DISABLED, /* the transport is reliable */
    BT_PATH_MTU_IDLE,
    BT_PATH_MTU_AWAITING_REPORT,
    BT_PATH_MTU_PROBING,
    /* No other large packet is sent, because a full queue also drops the largest packets first. */
    BT_PATH_MTU_PROBING_EXCLUSIVELY,
    BT_PATH_MTU_ANNOUNCING, /* the limit was lowered, and the peer has not confirmed it */
    BT_PATH_MTU_LOWERED
} bt_path_mtu_state;

typedef enum bt_size_report_priority {
    BT_SIZE_REPORT_NONE,
    BT_SIZE_REPORT_PIGGYBACK,
    BT_SIZE_REPORT_RESPONSE /* sent immediately, in a packet of its own */
} bt_size_report_priority;

typedef struct bt_path_mtu {
    bt_path_mtu_state state;

    /* Sending. */
    uint16_t pending_bytes;   /* the size that awaits a report */
    uint16_t queued_bytes;    /* the largest size sent since pending_bytes was set */
    uint16_t confirmed_bytes; /* sizes up to this need no report before confirmed_until */
    uint8_t failed_probe_count;
    bt_time confirmed_until, probe_time;

    /* Receiving. */
    uint16_t received_bytes; /* the largest size in the window that ends at window_end */
    bt_size_report_priority report_priority;
    bool is_peer_exclusive;
    bt_time window_end;
} bt_path_mtu;

/* A zeroed bt_path_mtu is disabled. */
void bt_path_mtu_enable(bt_path_mtu *mtu);
void bt_path_mtu_record_sent(bt_path_mtu *mtu, size_t size, bt_time round_trip_us, bt_time now);
void bt_path_mtu_record_received(bt_path_mtu *mtu, size_t size, bt_time now);
void bt_path_mtu_handle_report(bt_path_mtu *mtu, const bt_size_report_frame *report,
                               bt_time round_trip_us, bt_time now);
/* Call while a long queue drains. That explains the missing reports, and probes would refill it. */
void bt_path_mtu_postpone_probes(bt_path_mtu *mtu, bt_time now);

/* True once either end has concluded that the path drops large packets. */
bool bt_path_mtu_is_lowered(const bt_path_mtu *mtu);
/* False if a packet of `size` bytes, other than a probe, must be dropped. */
bool bt_path_mtu_allows_packet(const bt_path_mtu *mtu, size_t size);

/* When a probe or a response is next due. */
bt_time bt_path_mtu_get_deadline(const bt_path_mtu *mtu);
bt_frame bt_path_mtu_make_report(const bt_path_mtu *mtu, bool is_probe);
void bt_path_mtu_mark_report_sent(bt_path_mtu *mtu);
/* Returns true if a small probe is due, and schedules the next. Sets *padded_bytes to the size of
 * the padded probe that must precede it, or to 0. */
bool bt_path_mtu_begin_probe(bt_path_mtu *mtu, size_t *padded_bytes, bt_time now);

#endif
