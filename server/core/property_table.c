/* Stores property maps, with versions from which each session's updates are derived. */
#include "server/core/property_table.h"

#include <stdlib.h>

void bt_property_table_clear(bt_property_table *table) {
    for (size_t i = 0; i < BT_PROPERTY_MAPS; i++) bt_property_table_remove(table, i);
}

void bt_property_table_remove(bt_property_table *table, size_t index) {
    free(table->maps[index]);
    table->maps[index] = NULL;
}

const bt_properties *bt_property_table_get(const bt_property_table *table, size_t index) {
    static const bt_properties empty;
    return table->maps[index] ? &table->maps[index]->properties : &empty;
}

bool bt_property_table_set(bt_property_table *table, size_t index,
                           const bt_properties *properties) {
    if (!table->maps[index]) table->maps[index] = malloc(sizeof *table->maps[index]);
    if (!table->maps[index]) return false;
    *table->maps[index] = (struct bt_property_map){++table->version, *properties};
    return true;
}

bool bt_property_table_find_changed(const bt_property_table *table, uint32_t *version,
                                    uint8_t *index) {
    const struct bt_property_map *oldest = NULL;
    for (size_t i = 0; i < BT_PROPERTY_MAPS; i++) {
        const struct bt_property_map *map = table->maps[i];
        if (!map || map->version <= *version || (oldest && oldest->version < map->version))
            continue;
        oldest = map;
        *index = (uint8_t)i;
    }
    if (oldest) *version = oldest->version;
    return oldest != NULL;
}
