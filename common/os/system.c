/* The monotonic clock and the random source. */
#include "common/os/system.h"

#include "common/os/native.h"

#include <sodium.h>
#include <time.h>

#ifdef __EMSCRIPTEN__
#include <emscripten.h>

/* Faster than clock_gettime, which looks up `performance` in the DOM on each call. */
/* clang-format off */
EM_JS(double, bt_js_get_time_ms, (void), {
    return (Module.batonClock || (Module.batonClock = performance)).now();
})
/* clang-format on */
#endif

bool bt_os_init(void) {
#ifdef _WIN32
    WSADATA winsock;
    if (WSAStartup(MAKEWORD(2, 2), &winsock) != 0) return false;
#endif
    return sodium_init() >= 0;
}

/* Adds one second, because the system clock may start at 0 and a bt_time must not. */
bt_time bt_os_get_time(void) {
#ifdef _WIN32
    LARGE_INTEGER counter, frequency;
    QueryPerformanceCounter(&counter);
    QueryPerformanceFrequency(&frequency);
    const bt_time count = (bt_time)counter.QuadPart, per_second = (bt_time)frequency.QuadPart;
    return (count / per_second + 1) * BT_SECOND_US + count % per_second * BT_SECOND_US / per_second;
#elif defined(__EMSCRIPTEN__)
    return BT_SECOND_US + (bt_time)(bt_js_get_time_ms() * 1000);
#else
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return ((bt_time)now.tv_sec + 1) * BT_SECOND_US + (bt_time)now.tv_nsec / 1000;
#endif
}

static void fill_random(void *context, void *bytes, size_t size) {
    (void)context;
    randombytes_buf(bytes, size);
}

bt_random bt_os_get_random_source(void) {
    return (bt_random){.fill = fill_random};
}
