/* Adapts a bt_transport_set to the bt_client_io that a core sends through. */
#ifndef BT_TRANSPORT_IO_H
#define BT_TRANSPORT_IO_H

#include "client/core/room/client_io.h"
#include "client/transport/transport_set.h"

/* `set` must be open, and must outlive the core. */
bt_client_io bt_transport_io_make(bt_transport_set *set);

#endif
