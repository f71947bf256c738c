// Measures the table of docs/web.md in Chromium, over a link with 20 ms of delay each way.
import { setTimeout as sleep } from 'node:timers/promises';
import { measureFrame, type Game } from './bench_frames.js';
import { closeBrowsers, closePages, NativeMember, openPage, startTypeScriptMember, type Transport } from './members.js';
import { getPercentile } from './percentile.js';
import { createNetwork, dropPackets, Process, Relay, setLoss } from './system.js';

const DELAY_MS = 20,
  LOSS_PERCENT = 5;
const JOIN_COUNT = 7,
  PRESS_COUNT = 500,
  PRESS_INTERVAL_MS = 70,
  CPU_PLAYER_COUNT = 8,
  SAMPLE_COUNT = 5,
  SAMPLE_MS = 2000;

async function startRoom(): Promise<{ relay: Relay; master: NativeMember; url: string }> {
  const relay = await Relay.start(),
    master = new NativeMember('host', relay.url);
  return { relay, master, url: (await master.getStatus()).invite };
}

/** Each join is a new page's first, so it includes loading the wasm. */
async function measureJoin(transport: Transport): Promise<string> {
  const { url } = await startRoom(),
    durations: number[] = [];
  while (durations.length < JOIN_COUNT) {
    const page = await openPage('chromium');
    durations.push(
      await page.evaluate(
        async (options) => {
          const startTime = performance.now();
          await game.play('join', options);
          await game.waitUntil(() => room.getStatus().statesReceived > 0);
          return performance.now() - startTime;
        },
        { url, transport },
      ),
    );
    await page.close();
  }
  return `median ${getPercentile(durations, 50).toFixed(0)} ms, maximum ${getPercentile(durations, 100).toFixed(0)} ms`;
}

async function measurePresses(transport: Transport): Promise<string> {
  const { master, url } = await startRoom();
  const { page } = await startTypeScriptMember('chromium', 'join', { url, transport });
  await sleep(1000);
  setLoss(LOSS_PERCENT);
  const pressTimes = await page.evaluate(
    async (count, intervalMs) => {
      const times: number[] = [];
      room.on('draw', () => room.viewCommon());
      for (let key = 0; key < count; key++) {
        for (const isDown of [true, false]) {
          if (isDown) times.push(performance.timeOrigin + performance.now());
          room.setKey(key, isDown);
          await new Promise((resolve) => setTimeout(resolve, intervalMs * (0.5 + Math.random())));
        }
      }
      return times;
    },
    PRESS_COUNT,
    PRESS_INTERVAL_MS,
  );
  await sleep(2000);
  const arrivals = master.process.lines.map((line) => JSON.parse(line) as { key?: number; timeMs?: number });
  const delays = pressTimes
    .map((time, key) => (arrivals.find((arrival) => arrival.key === key)?.timeMs ?? NaN) - time - 2 * DELAY_MS)
    .filter((delay) => !Number.isNaN(delay));
  const [median, tail] = [50, 99].map((percent) => getPercentile(delays, percent).toFixed(1));
  return `p50 ${median ?? ''} ms, p99 ${tail ?? ''} ms, ${PRESS_COUNT - delays.length} of ${PRESS_COUNT} lost`;
}

async function measureRelayCpu(transport: Transport | 'udp'): Promise<string> {
  const { relay, url } = await startRoom();
  const sampleCpuUs = async (): Promise<number> => {
    const samples: number[] = [];
    await sleep(1000);
    while (samples.length < SAMPLE_COUNT) {
      const startUs = relay.getCpuTimeUs();
      await sleep(SAMPLE_MS);
      samples.push(((relay.getCpuTimeUs() - startUs) * 1000) / SAMPLE_MS);
    }
    return getPercentile(samples, 50);
  };
  const idleUs = await sampleCpuUs(),
    page = await openPage('chromium');
  for (let count = 0; count < CPU_PLAYER_COUNT; count++) {
    if (transport === 'udp') await new NativeMember('join', url).getStatus();
    else await page.evaluate((options) => game.play('join', options).then(() => undefined), { url, transport });
  }
  return `${(((await sampleCpuUs()) - idleUs) / CPU_PLAYER_COUNT).toFixed(0)} µs a second for each player`;
}

async function measureFrameInRoom(name: Game, mode: 'host' | 'join'): Promise<string> {
  return measureFrame(name, mode, mode === 'host' ? (await Relay.start()).url : (await startRoom()).url);
}

const measurements: Record<string, () => Promise<string>> = {
  'join, WebRTC': () => measureJoin('auto'),
  'join, WebSocket': () => measureJoin('websocket'),
  'press above the path, WebRTC': () => measurePresses('webrtc'),
  'press above the path, WebSocket': () => measurePresses('websocket'),
  'relay CPU, native': () => measureRelayCpu('udp'),
  'relay CPU, WebRTC': () => measureRelayCpu('webrtc'),
  'relay CPU, WebSocket': () => measureRelayCpu('websocket'),
  'frame, C player': () => measureFrameInRoom('C', 'join'),
  'frame, C master': () => measureFrameInRoom('C', 'host'),
  'frame, TypeScript player': () => measureFrameInRoom('TypeScript', 'join'),
  'frame, TypeScript master': () => measureFrameInRoom('TypeScript', 'host'),
  'frame, own loop, TypeScript player': () => measureFrameInRoom('TypeScript, own loop', 'join'),
  'frame, own loop, TypeScript master': () => measureFrameInRoom('TypeScript, own loop', 'host'),
};

await createNetwork(DELAY_MS);
const linkProcesses = new Set(Process.running);
for (const [name, measure] of Object.entries(measurements)) {
  if (!new RegExp(process.argv[2] ?? '').test(name)) continue;
  console.log(`${name}: ${await measure()}`);
  dropPackets(undefined);
  await closePages();
  for (const child of Process.running) if (!linkProcesses.has(child)) await child.stop();
}
await closeBrowsers();
for (const child of linkProcesses) await child.stop();
