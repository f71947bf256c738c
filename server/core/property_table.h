/* The property maps of a room and its slots. A map that was never set takes no memory. */
#ifndef BT_PROPERTY_TABLE_H
#define BT_PROPERTY_TABLE_H

#include "common/wire/properties.h"

typedef struct bt_property_table {
    uint32_t version; /* rises with each change */
    struct bt_property_map {
        uint32_t version; /* the table's, after this map's last change */
        bt_properties properties;
    } * maps[BT_PROPERTY_MAPS];
} bt_property_table;

void bt_property_table_clear(bt_property_table *table);
void bt_property_table_remove(bt_property_table *table, size_t index);
/* Never NULL. */
const bt_properties *bt_property_table_get(const bt_property_table *table, size_t index);
/* False if allocation fails. */
bool bt_property_table_set(bt_property_table *table, size_t index, const bt_properties *properties);
/* Finds the map with the lowest version after *version, and advances *version to it. */
bool bt_property_table_find_changed(const bt_property_table *table, uint32_t *version,
                                    uint8_t *index);

#endif
