// Measures the time that the library adds to each 1/60 s of a page.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Page } from 'puppeteer-core';
import { openPage } from './members.js';
import { getPercentile } from './percentile.js';

const FRAMES_PER_SECOND = 60;
const SAMPLE_MS = 1000;
/** The browser optimizes the code during about the first minute. */
const MATCH_SAMPLE_COUNT = 120,
  FIRST_SAMPLE_COUNT = 15;

export type Game = 'C' | 'TypeScript' | 'TypeScript, own loop';

declare global {
  var callbackTimeMs: number;
}

/** Runs in the page. Sums the duration of every kind of callback through which the library or the game runs. */
function instrumentCallbacks(): void {
  const clock = performance;
  const addTiming =
    <T extends unknown[]>(callback: (...parameters: T) => void) =>
    (...parameters: T): void => {
      const startTime = clock.now();
      callback(...parameters);
      globalThis.callbackTimeMs += clock.now() - startTime;
    };
  globalThis.callbackTimeMs = 0;
  for (const name of ['requestAnimationFrame', 'setTimeout', 'queueMicrotask'] as const) {
    const schedule = globalThis[name] as (callback: () => void, delayMs?: number) => unknown;
    Object.assign(globalThis, {
      [name]: (callback: () => void, delayMs?: number) => schedule(addTiming(callback), delayMs),
    });
  }
  Object.defineProperty(RTCDataChannel.prototype, 'onmessage', {
    set(this: RTCDataChannel, listener: (event: MessageEvent) => void) {
      this.addEventListener('message', addTiming(listener));
    },
  });
}

async function openInstrumentedPage(): Promise<Page> {
  const page = await openPage('chromium');
  await page.evaluate(instrumentCallbacks);
  return page;
}

/** Returns the samples, in µs per frame, and closes the page. */
async function sampleCallbackTime(page: Page, sampleCount: number): Promise<number[]> {
  const samples: number[] = [];
  const readClocks = (): Promise<[number, number]> =>
    page.evaluate((): [number, number] => [callbackTimeMs, performance.now()]);
  while (samples.length < sampleCount) {
    const [startCallbackMs, startMs] = await readClocks();
    await sleep(SAMPLE_MS);
    const [endCallbackMs, endMs] = await readClocks();
    samples.push((((endCallbackMs - startCallbackMs) / (endMs - startMs)) * 1e6) / FRAMES_PER_SECOND);
  }
  await page.close();
  return samples;
}

async function measureEmptyLoop(): Promise<number> {
  const page = await openInstrumentedPage();
  await page.evaluate(() =>
    requestAnimationFrame(function runFrame() {
      requestAnimationFrame(runFrame);
    }),
  );
  return getPercentile(await sampleCallbackTime(page, FIRST_SAMPLE_COUNT), 50);
}

/** Each game reads all 17 views in each frame. The result includes its few µs of simulation. */
export async function measureFrame(name: Game, mode: 'host' | 'join', url: string): Promise<string> {
  const baselineUs = await measureEmptyLoop();
  const page = await openInstrumentedPage();
  await page.evaluate(
    async (name, mode, url) => {
      if (name === 'C') return game.runMemberProgram([mode, url, 'unreliable', 'silent-main-loop']);
      const room = await game.play(mode, { url, transport: 'webrtc' });
      const readViews = (): void => {
        room.viewCommon();
        for (let slot = 0; slot < 16; slot++) room.viewPlayer(slot);
      };
      const runFrame = (): void => {
        room.runFrame();
        readViews();
        requestAnimationFrame(runFrame);
      };
      if (name === 'TypeScript') room.on('draw', readViews);
      else runFrame();
    },
    name,
    mode,
    url,
  );
  const samples = await sampleCallbackTime(page, MATCH_SAMPLE_COUNT);
  const formatMedian = (count: number): string => (getPercentile(samples.slice(0, count), 50) - baselineUs).toFixed(0);
  return (
    `${formatMedian(MATCH_SAMPLE_COUNT)} µs, and ${formatMedian(FIRST_SAMPLE_COUNT)} µs at first, ` +
    `above the ${baselineUs.toFixed(0)} µs of an empty requestAnimationFrame loop`
  );
}
