/* Exports the metrics in the Prometheus text format and as JSON. */
#ifndef BT_METRICS_H
#define BT_METRICS_H

#include "server/daemon/admin/daemon_status.h"

#include <jansson.h>

/* Returns the Prometheus text, which the caller frees, or NULL if allocation failed. If `samples`
 * is not NULL, adds each value to that object under the key name{labels}. The cost does not depend
 * on the number of rooms. */
char *bt_metrics_format(const bt_daemon_status *status, json_t *samples);

#endif
