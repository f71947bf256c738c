/* Prints when each key press reaches a native master. A game sees a press only at its next tick, so
 * the linker wraps the decoder of input reports. */
#include "common/wire/input_report.h"

#include <stdio.h>
#include <time.h>

bool __real_bt_input_report_read(bt_span bytes, bt_input_report *report);
bool __wrap_bt_input_report_read(bt_span bytes, bt_input_report *report);

bool __wrap_bt_input_report_read(bt_span bytes, bt_input_report *report) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (!__real_bt_input_report_read(bytes, report)) return false;
    for (size_t i = 0; i < report->count; i++)
        if (report->events[i].down)
            printf("{\"key\":%d,\"timeMs\":%.3f}\n", report->events[i].key,
                   (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6);
    return true;
}
