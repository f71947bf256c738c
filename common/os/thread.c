/* Threads and mutexes. */
#include "common/os/thread.h"

#include <stdbool.h>
#include <stdlib.h>

/* Freed by the new thread, because its bt_os_thread may be detached before it runs. */
typedef struct start_routine {
    void (*run)(void *argument);
    void *argument;
} start_routine;

static const char module_marker =
    0; /* an address in the executable or library that holds this code */

static void run_routine(start_routine *routine) {
    const start_routine copy = *routine;
    free(routine);
    copy.run(copy.argument);
}

#ifdef _WIN32
#include <process.h>
#include <windows.h>

struct bt_os_thread {
    HANDLE handle;
};

struct bt_os_mutex {
    CRITICAL_SECTION section;
};

static unsigned __stdcall thread_main(void *routine) {
    run_routine(routine);
    return 0;
}

static bool spawn_thread(bt_os_thread *thread, start_routine *routine) {
    thread->handle = (HANDLE)_beginthreadex(NULL, 0, thread_main, routine, 0, NULL);
    return thread->handle != NULL;
}

void bt_os_thread_join(bt_os_thread *thread) {
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
    free(thread);
}

void bt_os_thread_detach(bt_os_thread *thread) {
    HMODULE module;
    GetModuleHandleExA(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       &module_marker, &module);
    CloseHandle(thread->handle);
    free(thread);
}

bt_os_mutex *bt_os_mutex_new(void) {
    bt_os_mutex *mutex = malloc(sizeof *mutex);
    if (mutex) InitializeCriticalSection(&mutex->section);
    return mutex;
}

void bt_os_mutex_free(bt_os_mutex *mutex) {
    if (mutex) DeleteCriticalSection(&mutex->section);
    free(mutex);
}

void bt_os_mutex_lock(bt_os_mutex *mutex) {
    if (mutex) EnterCriticalSection(&mutex->section);
}

void bt_os_mutex_unlock(bt_os_mutex *mutex) {
    if (mutex) LeaveCriticalSection(&mutex->section);
}

#else
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

struct bt_os_thread {
    pthread_t id;
};

struct bt_os_mutex {
    pthread_mutex_t mutex;
};

static void *thread_main(void *routine) {
    run_routine(routine);
    return NULL;
}

/* A thread inherits its creator's signal mask. */
static bool spawn_thread(bt_os_thread *thread, start_routine *routine) {
    sigset_t all_signals, old_mask;
    sigfillset(&all_signals);
    pthread_sigmask(SIG_SETMASK, &all_signals, &old_mask);
    const bool started = pthread_create(&thread->id, NULL, thread_main, routine) == 0;
    pthread_sigmask(SIG_SETMASK, &old_mask, NULL);
    return started;
}

void bt_os_thread_join(bt_os_thread *thread) {
    pthread_join(thread->id, NULL);
    free(thread);
}

void bt_os_thread_detach(bt_os_thread *thread) {
    Dl_info module;
    if (dladdr(&module_marker, &module))
        dlopen(module.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    pthread_detach(thread->id);
    free(thread);
}

bt_os_mutex *bt_os_mutex_new(void) {
    bt_os_mutex *mutex = malloc(sizeof *mutex);
    if (mutex && pthread_mutex_init(&mutex->mutex, NULL) == 0) return mutex;
    free(mutex);
    return NULL;
}

void bt_os_mutex_free(bt_os_mutex *mutex) {
    if (mutex) pthread_mutex_destroy(&mutex->mutex);
    free(mutex);
}

void bt_os_mutex_lock(bt_os_mutex *mutex) {
    if (mutex) pthread_mutex_lock(&mutex->mutex);
}

void bt_os_mutex_unlock(bt_os_mutex *mutex) {
    if (mutex) pthread_mutex_unlock(&mutex->mutex);
}
#endif

bt_os_thread *bt_os_thread_start(void (*run)(void *argument), void *argument) {
    bt_os_thread *thread = malloc(sizeof *thread);
    start_routine *routine = malloc(sizeof *routine);
    if (thread && routine) {
        *routine = (start_routine){run, argument};
        if (spawn_thread(thread, routine)) return thread;
    }
    free(routine);
    free(thread);
    return NULL;
}
