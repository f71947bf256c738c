/* An intrusive circular doubly linked list. An unlinked node points to itself. */
#ifndef BT_LIST_H
#define BT_LIST_H

#include <stdbool.h>
#include <stddef.h>

typedef struct bt_list {
    struct bt_list *previous, *next;
} bt_list;

#define BT_LIST_ITEM(node, type, member) ((type *)(void *)((char *)(node)-offsetof(type, member)))

static inline void bt_list_init(bt_list *node) {
    node->previous = node->next = node;
}

static inline bool bt_list_is_empty(const bt_list *node) {
    return node->next == node;
}

static inline void bt_list_remove(bt_list *node) {
    node->previous->next = node->next;
    node->next->previous = node->previous;
    bt_list_init(node);
}

static inline void bt_list_append(bt_list *list, bt_list *node) {
    *node = (bt_list){list->previous, list};
    list->previous->next = node;
    list->previous = node;
}

#endif
