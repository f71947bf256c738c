/* Threads and mutexes. */
#ifndef BT_OS_THREAD_H
#define BT_OS_THREAD_H

/* A page has one thread, which must not block. */
#ifdef __EMSCRIPTEN__
enum { BT_OS_CAN_BLOCK = 0 };
#else
enum { BT_OS_CAN_BLOCK = 1 };
#endif

typedef struct bt_os_thread bt_os_thread;
typedef struct bt_os_mutex bt_os_mutex;

/* Returns NULL on failure. The thread has all signals blocked. */
bt_os_thread *bt_os_thread_start(void (*run)(void *argument), void *argument);
/* Both free `thread`. */
void bt_os_thread_join(bt_os_thread *thread);
/* A detached thread still runs this library's code, so this also keeps the library from unloading.
 */
void bt_os_thread_detach(bt_os_thread *thread);

/* Returns NULL on failure. The mutex is not recursive. */
bt_os_mutex *bt_os_mutex_new(void);
/* These three ignore a NULL `mutex`. */
void bt_os_mutex_free(bt_os_mutex *mutex);
void bt_os_mutex_lock(bt_os_mutex *mutex);
void bt_os_mutex_unlock(bt_os_mutex *mutex);

#endif
