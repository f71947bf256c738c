/* Prints the relay's responses as human-readable text. */
#ifndef BT_PRINT_H
#define BT_PRINT_H

#include <jansson.h>

void bt_print_status(json_t *response);
void bt_print_rooms(json_t *response);
void bt_print_players(json_t *response);
void bt_print_bans(json_t *response);
void bt_print_relays(json_t *response);
void bt_print_drain(json_t *response);
void bt_print_reload(json_t *response);
void bt_print_metrics(json_t *response);

#endif
