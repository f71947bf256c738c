/* The properties of one room or player: a bounded map from text keys to text values. */
#ifndef BT_PROPERTIES_H
#define BT_PROPERTIES_H

#include "baton_bytes.h"
#include "baton_result.h"
#include "common/wire/protocol.h"

/* Indexes the property maps of a room: one for each slot, then the room's own. */
enum { BT_ROOM_PROPERTIES_INDEX = BT_SLOTS, BT_PROPERTY_MAPS = BT_SLOTS + 1 };

/* `text` is "key\0value\0" for each property, in memory as on the wire. Keys are unique, and
 * neither keys nor values are empty. */
typedef struct bt_properties {
    uint16_t size;
    char text[BT_PROPERTIES_MAX_BYTES];
} bt_properties;

/* BATON_BAD_ARGUMENT for an empty `key`, BATON_TOO_LARGE for a `key` or `value` that is too long.
 */
baton_result bt_property_check(const char *key, const char *value);
/* An empty `value` removes the property. On failure `properties` is unchanged. */
baton_result bt_properties_set(bt_properties *properties, const char *key, const char *value);
/* NULL if `key` is not set. */
const char *bt_properties_get(const bt_properties *properties, const char *key);
/* Iterates in order of insertion. Start with *offset at 0. */
bool bt_properties_get_next(const bt_properties *properties, size_t *offset, const char **key,
                            const char **value);
/* True if every property of `subset` has the same value in `properties`. */
bool bt_properties_contain(const bt_properties *properties, const bt_properties *subset);
bool bt_properties_equal(const bt_properties *a, const bt_properties *b);

bt_span bt_properties_get_encoded(const bt_properties *properties);
/* False, with `properties` empty, if `encoded` is malformed. */
bool bt_properties_decode(bt_span encoded, bt_properties *properties);
/* These two encode the map as a span. */
void bt_properties_write(baton_writer *w, const bt_properties *properties);
void bt_properties_read(baton_reader *r, bt_properties *properties);

#endif
