/* Compares what a bot sent to each of its masters with what that master reports as received.
 *
 * Every press and message ends as seen, excused or lost. It is excused if the library reported
 * possible loss to the sender, or if the master left before it responded. */
#ifndef BT_DELIVERY_AUDIT_H
#define BT_DELIVERY_AUDIT_H

#include "client/tool/bot.h"

void bt_audit_count_press(bt_audit_record *audit);
void bt_audit_count_message(bt_audit_record *audit);
/* Call before `peer` passes to another player. */
void bt_audit_close_peer(bt_bot *bot, bt_bot_peer *peer);
/* Call before bot->master changes. */
void bt_audit_end_epoch(bt_bot *bot);
void bt_audit_handle_undelivered(bt_bot *bot, const baton_event *event);

void bt_audit_handle_request(const bt_bot *bot, const bt_bot_peer *peer,
                             const baton_event *request);
void bt_audit_handle_response(bt_bot *bot, const baton_event *reply, bt_time now);
/* During play: polls a remote master periodically if host migration could lose its counts. */
void bt_audit_poll_master(bt_bot *bot, bt_time now);

/* Discards earlier responses: sending has stopped, and only responses to new requests count. */
void bt_audit_start_finalizing(bt_bot *bot);
/* Sends a request to each master that has not confirmed everything. True if there is none. */
bool bt_audit_poll_unconfirmed(bt_bot *bot, bt_time now);
/* Adds all records to the match's counters. The caller must then mark the bot done or closed. */
void bt_audit_close_records(bt_bot *bot);

#endif
