/* Frames as text, for BATON_LOG_FRAMES. */
#ifndef BT_FRAME_TRACE_H
#define BT_FRAME_TRACE_H

#include "common/wire/frame.h"

/* Formats the frame's type and main fields for the trace log. */
void bt_frame_describe(const bt_frame *frame, char *text, size_t capacity);

#endif
