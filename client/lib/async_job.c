/* Runs one blocking function on a thread of its own, so that the game's thread never waits. */
#include "client/lib/async_job.h"

void bt_async_job_init(bt_async_job *job, void *context, void (*destroy)(void *context)) {
    job->context = context;
    job->destroy = destroy;
}

/* Returns the previous value of is_released. */
static bool mark_released(bt_async_job *job) {
    bt_os_mutex_lock(job->lock);
    const bool was_released = job->is_released;
    job->is_released = true;
    bt_os_mutex_unlock(job->lock);
    return was_released;
}

static void destroy_job(bt_async_job *job) {
    bt_os_mutex_free(job->lock);
    job->destroy(job->context);
}

static void run_job(void *argument) {
    bt_async_job *job = argument;
    job->result = job->run(job->context);
    if (mark_released(job)) destroy_job(job);
}

void bt_async_job_complete(bt_async_job *job, baton_result result) {
    job->result = result;
    job->is_released = true;
}

void bt_async_job_start(bt_async_job *job, baton_result (*run)(void *context)) {
    if (!BT_OS_CAN_BLOCK) {
        bt_async_job_complete(job, run(job->context));
        return;
    }
    job->run = run;
    job->lock = bt_os_mutex_new();
    if (job->lock) job->thread = bt_os_thread_start(run_job, job);
    if (!job->thread) bt_async_job_complete(job, BATON_SYSTEM_ERROR);
}

bool bt_async_job_is_done(const bt_async_job *job) {
    bt_os_mutex_lock(job->lock);
    const bool is_done = job->is_released;
    bt_os_mutex_unlock(job->lock);
    return is_done;
}

void bt_async_job_join(bt_async_job *job) {
    if (job->thread) bt_os_thread_join(job->thread);
    destroy_job(job);
}

void bt_async_job_release(bt_async_job *job) {
    bt_os_thread *thread = job->thread; /* the thread may destroy `job` once it is released */
    if (!mark_released(job)) {
        bt_os_thread_detach(thread);
        return;
    }
    bt_async_job_join(job);
}
