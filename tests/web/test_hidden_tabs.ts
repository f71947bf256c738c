// A master whose tab is hidden or closed. The takeover time is longer than these tests wait.
import { existsSync, readFileSync } from 'node:fs';
import { extname } from 'node:path';
import { it } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { CONTENT_TYPES } from '../../client/examples/web/static_server.js';
import { NativeMember, openPage, startCMember, startTypeScriptMember, PageMember } from './members.js';
import { BUILD_DIRECTORY, Relay, waitUntil } from './system.js';

/** A throttled timer fires once a second, and a frame catches up 15 ticks at most. */
const MIN_TICKS_PER_THROTTLED_TIMER = 30;
/** Longer than the relay tolerates in a successor. */
const UNRESPONSIVE_MS = 1500;

async function addPlayer(master: PageMember): Promise<NativeMember> {
  const player = new NativeMember('join', (await master.getStatus()).invite);
  await player.getStatus();
  return player;
}

async function hideTab(master: PageMember): Promise<void> {
  await openPage('chromium', 'about:blank');
  await waitUntil(() => master.page.evaluate(() => document.hidden));
  // Chromium may wait half a minute before it throttles timers.
  await master.page.evaluate(() => {
    const setPlainTimeout = setTimeout;
    Object.assign(globalThis, {
      setTimeout: (call: () => void, delayMs: number) => setPlainTimeout(call, Math.max(delayMs, 1000)),
    });
  });
}

/** Resolves to the ticks between two runs of a 1 ms timer. */
function countTicksPerTimer(master: PageMember): Promise<number> {
  return master.page.evaluate(async () => {
    const readAfterTimer = (): Promise<number> =>
      new Promise((resolve) => setTimeout(() => resolve(game.getStatus()?.tickCount ?? 0), 1));
    const start = await readAfterTimer();
    return (await readAfterTimer()) - start;
  });
}

export function defineHiddenTabTests(): void {
  for (const language of ['TypeScript', 'C']) {
    void it(`a ${language} master in a hidden tab keeps ticking while timers are throttled`, async () => {
      const { url } = await Relay.start();
      const master = await (language === 'C'
        ? startCMember('chromium', 'host', url, 'websocket')
        : startTypeScriptMember('chromium', 'host', { url, transport: 'websocket' }));
      // Animation frames then run the room, until the tab is hidden.
      if (language === 'TypeScript') await master.page.evaluate(() => void room.on('draw', () => undefined));
      await master.waitForTicks(MIN_TICKS_PER_THROTTLED_TIMER);
      await hideTab(master);
      await waitUntil(async () => (await countTicksPerTimer(master)) >= MIN_TICKS_PER_THROTTLED_TIMER);
      await (await addPlayer(master)).waitForTicks(MIN_TICKS_PER_THROTTLED_TIMER);
    });
  }

  void it('a master whose own timer is throttled hands over', async () => {
    const master = await startCMember('chromium', 'host', (await Relay.start()).url, 'websocket', 'timer');
    const player = await addPlayer(master);
    await hideTab(master);
    await player.waitFor(({ isMaster }) => isMaster);
    await master.waitFor(({ isMaster }) => !isMaster);
  });

  void it('a hidden master does not exchange the role with another hidden member', async () => {
    const master = await startCMember('chromium', 'host', (await Relay.start()).url, 'websocket', 'timer');
    const second = await startCMember('chromium', 'join', (await master.getStatus()).invite, 'websocket', 'timer');
    await second.getStatus();
    await hideTab(master);
    await hideTab(second);
    const player = await addPlayer(master);
    await player.waitFor(({ isMaster }) => isMaster);
  });

  void it('a hidden master hands over to a player that was unresponsive at first', async () => {
    const master = await startCMember('chromium', 'host', (await Relay.start()).url, 'websocket', 'timer');
    const player = await addPlayer(master),
      { child } = player.process;
    // The game's 16 ms timer then never fires, as with a loop of animation frames.
    await master.page.evaluate(() => {
      const setPlainTimeout = setTimeout;
      Object.assign(globalThis, {
        setTimeout: (call: () => void, delayMs: number) => delayMs !== 16 && setPlainTimeout(call, delayMs),
      });
    });
    child.kill('SIGSTOP');
    await sleep(UNRESPONSIVE_MS);
    await hideTab(master);
    await sleep(UNRESPONSIVE_MS);
    child.kill('SIGCONT');
    await player.waitFor(({ isMaster }) => isMaster);
  });

  void it('a master on an https site whose policy forbids workers hands over', async () => {
    const page = await openPage('chromium', 'about:blank');
    await page.setRequestInterception(true);
    page.on('request', (request) => {
      const path = `${BUILD_DIRECTORY}/web/test${new URL(request.url()).pathname}`;
      if (!existsSync(path)) return void request.abort();
      const headers = { 'Content-Security-Policy': "script-src 'self' 'unsafe-inline' 'wasm-unsafe-eval'" };
      void request.respond({ body: readFileSync(path), contentType: CONTENT_TYPES[extname(path)], headers });
    });
    await page.goto('https://game.test/index.html');
    const { url } = await Relay.start();
    await page.evaluate((options) => game.play('host', options).then(() => undefined), { url });
    const master = new PageMember(page);
    const player = await addPlayer(master);
    await hideTab(master);
    await player.waitFor(({ isMaster }) => isMaster);
  });

  void it('a master that navigates away hands over', async () => {
    const master = await startTypeScriptMember('chromium', 'host', {
      url: (await Relay.start()).url,
      transport: 'websocket',
    });
    const player = await addPlayer(master);
    await master.page.evaluate(() => game.waitUntil(() => room.getStatus().players === 2));
    await master.page.goto('about:blank');
    await player.waitFor(({ isMaster }) => isMaster);
  });
}
