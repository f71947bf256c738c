/* Sends properties to every member, and account ids to the master. */
#ifndef BT_METADATA_SENDER_H
#define BT_METADATA_SENDER_H

#include "server/core/room.h"

/* Queues what `member` lacks, while its control stream holds less than `max_unacked_bytes`. False
 * if anything remains: a roster must then wait, so that a game can read the metadata of each member
 * in that member's JOINED event. */
bool bt_metadata_sender_queue(const bt_member *member, size_t max_unacked_bytes);

#endif
