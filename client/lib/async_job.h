/* Runs one blocking function on a thread of its own, so that the game's thread never waits. */
#ifndef BT_ASYNC_JOB_H
#define BT_ASYNC_JOB_H

#include "baton_result.h"
#include "common/base/types.h"
#include "common/os/thread.h"

#define BT_ASYNC_JOB_POLL_INTERVAL_US BT_MS(1) /* a job has no descriptor to wait on */

/* Embedded, zeroed, in the heap-allocated `context` that holds its arguments and results. */
typedef struct bt_async_job {
    /* Set by the thread when it finishes, and by bt_async_job_release. The second destroys. */
    bool is_released;
    bt_os_mutex *lock; /* guards is_released; NULL without a thread */
    bt_os_thread *thread;
    baton_result result;
    void *context;
    baton_result (*run)(void *context);
    void (*destroy)(void *context);
} bt_async_job;

/* Follow it with bt_async_job_start or bt_async_job_complete. */
void bt_async_job_init(bt_async_job *job, void *context, void (*destroy)(void *context));
/* If no thread can be started, the job completes with BATON_SYSTEM_ERROR. In a page, it runs at
 * once. */
void bt_async_job_start(bt_async_job *job, baton_result (*run)(void *context));
/* Completes the job without a thread. */
void bt_async_job_complete(bt_async_job *job, baton_result result);
/* Once it returns true, the caller may read `result` and the context. */
bool bt_async_job_is_done(const bt_async_job *job);
/* Destroys the context now, or when `run` returns. Never waits for `run`. */
void bt_async_job_release(bt_async_job *job);
/* Waits for `run` and destroys the context. Unlike a release, it never keeps the module loaded. */
void bt_async_job_join(bt_async_job *job);

#endif
