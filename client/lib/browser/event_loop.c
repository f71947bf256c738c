/* Calls back from the page's event loop, also in a hidden tab, whose timers browsers throttle. */
#include "client/lib/browser/event_loop.h"

#include <emscripten.h>

enum { HIDDEN_FRAME_MS = 16 };
enum { MAX_ANIMATION_INTERVAL_MS = 25 }; /* slower animation frames do not replace the timer */
enum { ANIMATION_WATCHDOG_MS = 100 };

EMSCRIPTEN_KEEPALIVE uint32_t bt_event_loop_dispatch(bt_event_loop_fn *callback, void *owner,
                                                     bt_page_state page_state,
                                                     bt_frame_source frame_source);

uint32_t bt_event_loop_dispatch(bt_event_loop_fn *callback, void *owner, bt_page_state page_state,
                                bt_frame_source frame_source) {
    return callback(owner, page_state, frame_source);
}

/* clang-format off */
EM_JS(void, bt_js_add_callback, (void *owner, bt_event_loop_fn *callback, int frame_ms,
                                 int max_animation_interval_ms, int watchdog_ms), {
    const VISIBLE = 0, HIDDEN = 1, SUSPENDING = 2;                /* bt_page_state */
    const FROM_GAME = 0, FROM_EVENT_LOOP = 1, FROM_ANIMATION = 2; /* bt_frame_source */
    const callbacks = Module['batonCallbacks'] || (Module['batonCallbacks'] = new Map());
    const page = globalThis.document || new EventTarget(); /* a worker has no document */
    const clock = performance; /* each access to a property of the DOM is slow */
    let isHidden = page.hidden, timer, timerTime = Infinity, worker, isWorkerBlocked;
    let animationTime = -Infinity, animationIntervalMs = Infinity, isAnimated = false, isWatchdog;

    /* A worker's timers are not throttled. */
    const startWorker = () => {
        const script = 'let t; onmessage = e => { clearTimeout(t); t = setTimeout(() => postMessage(0), e.data); }';
        const url = URL.createObjectURL(new Blob([script], {type: 'text/javascript'}));
        const handleError = () => { /* as from a Content Security Policy */
            isWorkerBlocked = true;
            queueMicrotask(() => run());
        };
        try {
            worker = Object.assign(new Worker(url), {onmessage: handleTimer, onerror: handleError});
        } catch (error) {
            handleError();
        }
        URL.revokeObjectURL(url);
    };
    const handleTimer = () => {
        timerTime = Infinity;
        if (isAnimated) updateAnimation(false);
        if (isAnimated && isWatchdog) setTimer(watchdog_ms);
        else run();
    };
    const setTimer = delayMs => {
        /* The next animation frame meets a later deadline. The timer then only detects their end. */
        isWatchdog = isAnimated && delayMs > animationIntervalMs;
        if (isWatchdog) delayMs = watchdog_ms;
        /* Resetting a timer costs more than an occasional early callback. */
        const time = clock.now() + delayMs;
        if (!isHidden && time > timerTime - 1) return;
        timerTime = time;
        clearTimeout(timer);
        timer = setTimeout(handleTimer, delayMs);
        if (!isHidden || isWorkerBlocked) return;
        if (!worker) startWorker();
        if (worker) worker.postMessage(delayMs);
    };
    /* Replaces requestAnimationFrame. Returns the time until the next iteration. Later releases of
     * Emscripten rename Browser.mainLoop to MainLoop. */
    const runMainLoop = () => {
        const loop = typeof MainLoop == 'object' ? MainLoop
                                                 : typeof Browser == 'object' && Browser.mainLoop;
        if (!loop || !loop.func || !loop.scheduler) return Infinity;
        if (!(performance.now() < Module.batonNextFrameTime)) {
            Module.batonNextFrameTime = performance.now() + frame_ms;
            loop.runIter(loop.func);
        }
        return Module.batonNextFrameTime - performance.now();
    };
    const updateAnimation = isAnimationFrame => {
        const now = clock.now();
        if (isAnimationFrame) {
            animationIntervalMs = now - animationTime;
            animationTime = now;
        }
        isAnimated = !isHidden &&
                     Math.max(animationIntervalMs, now - animationTime) < max_animation_interval_ms;
    };
    const isCurrent = () => callbacks.get(owner) === run;
    /* `cause` is 'packet', 'animation', 'suspension' or undefined. */
    const run = cause => {
        if (!isCurrent() || (cause === 'packet' && isAnimated)) return;
        const runFrame = Module['batonRunFrame'];
        let maxDelayMs = Infinity;
        if (cause === 'animation' || isAnimated) updateAnimation(cause === 'animation');
        if (runFrame) runFrame(owner);
        else if (isHidden) maxDelayMs = runMainLoop();
        if (!isCurrent() || (cause === 'animation' && isAnimated)) return;
        const isSuspending = cause === 'suspension' || (isHidden && isWorkerBlocked);
        const state = isSuspending ? SUSPENDING : isHidden ? HIDDEN : VISIBLE;
        const frameSource = !runFrame ? FROM_GAME : isAnimated ? FROM_ANIMATION : FROM_EVENT_LOOP;
        const delayUs = _bt_event_loop_dispatch(callback, owner, state, frameSource);
        if (isCurrent()) setTimer(Math.ceil(Math.min(delayUs / 1000, maxDelayMs)));
    };

    const listeners = new AbortController();
    const options = {signal: listeners.signal};
    page.addEventListener('visibilitychange', () => {
        isHidden = page.hidden;
        /* Phones suspend a hidden page without a further event. */
        run(isHidden && matchMedia('(pointer: coarse)').matches ? 'suspension' : undefined);
    }, options);
    page.addEventListener('freeze', () => run('suspension'), options);
    addEventListener('pagehide', () => run('suspension'), options);
    run.cancel = () => {
        listeners.abort();
        clearTimeout(timer);
        if (worker) worker.terminate();
    };
    callbacks.set(owner, run);
    setTimer(0);
})

EM_JS(void, bt_js_remove_callback, (void *owner), {
    Module['batonCallbacks'].get(owner).cancel();
    Module['batonCallbacks'].delete(owner);
})
/* clang-format on */

void bt_event_loop_add(void *owner, bt_event_loop_fn *callback) {
    bt_js_add_callback(owner, callback, HIDDEN_FRAME_MS, MAX_ANIMATION_INTERVAL_MS,
                       ANIMATION_WATCHDOG_MS);
}

void bt_event_loop_remove(void *owner) {
    bt_js_remove_callback(owner);
}
