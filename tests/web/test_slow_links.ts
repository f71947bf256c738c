// Promise 9 on the browser transports: a slow link gets fewer states, not older ones.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { TIMEOUT_MS } from './member_protocol.js';
import { openPage, type Transport } from './members.js';
import { limitBandwidth, Relay } from './system.js';

/** The states take 520 kbit/s. If all were queued, each would be about one tick older than the previous one. */
const LINK_KBIT_PER_S = 280;
const STATE_COUNT = 150,
  MAX_AGE_TICKS = 30;

/** Runs in the page. Returns how many ticks a run of `stateCount` states spans, none older than `maxAgeTicks`. */
async function measureRecentStates(
  options: { url: string; transport: Transport; connectTimeoutMs: number; takeoverMs: number },
  stateCount: number,
  maxAgeTicks: number,
): Promise<number> {
  const { host, join, bytes } = game.baton;
  const shared = { ...options, game: 'slow/1', common: { noise: bytes(1020) }, sync: false };
  const master = await host(shared),
    player = await join({ ...shared, url: master.getInvite() });
  let firstTick = 0,
    firstCount = 0;
  master.start();
  master.on('tick', () => {
    crypto.getRandomValues(master.getCommon().noise as Uint8Array<ArrayBuffer>);
    if (master.getStateTick() - player.getStateTick() <= maxAgeTicks) return;
    firstTick = player.getStateTick();
    firstCount = player.getStatus().statesReceived;
  });
  await game.waitUntil(() => player.getStatus().statesReceived >= firstCount + stateCount);
  return player.getStateTick() - firstTick;
}

export function defineSlowLinkTests(): void {
  for (const transport of ['webrtc', 'websocket'] as const) {
    for (const direction of ['uplink', 'downlink'] as const) {
      void it(`a slow ${direction} on ${transport} gets fewer states, not older ones`, async () => {
        const { url } = await Relay.start(),
          page = await openPage('chromium');
        limitBandwidth(direction, LINK_KBIT_PER_S);
        const options = { url, transport, connectTimeoutMs: TIMEOUT_MS, takeoverMs: TIMEOUT_MS };
        const tickCount = await page.evaluate(measureRecentStates, options, STATE_COUNT, MAX_AGE_TICKS);
        assert.ok(tickCount > 1.5 * STATE_COUNT, `${STATE_COUNT} states span only ${tickCount} ticks`);
      });
    }
  }
}
