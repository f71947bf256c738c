// Rooms that mix browsers, languages and native members, and how a browser reaches its relay.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import { MESSAGE_CLOSE, MESSAGE_ECHO, MESSAGE_PRESS } from './member_protocol.js';
import { NativeMember, startCMember, startTypeScriptMember, type Member, type PageMember } from './members.js';
import {
  createTempDirectory,
  dropPackets,
  Relay,
  RELAY_HOST,
  RELAY_IP,
  RELAY_IPV6,
  runShell,
  setLoss,
  startStore,
  waitUntil,
} from './system.js';

const PRESS_COUNT = 10,
  PROGRESS_TICKS = 60;

async function hostNatively(relay: Relay): Promise<{ master: NativeMember; invite: string }> {
  const master = new NativeMember('host', relay.url);
  return { master, invite: (await master.getStatus()).invite };
}

async function waitForProgress(members: readonly Member[]): Promise<void> {
  await Promise.all(members.map((member) => member.waitForTicks(PROGRESS_TICKS)));
}

/** Every member presses a key, and `observer` reads the master's counts. */
async function checkPresses(observer: PageMember, members: readonly Member[]): Promise<void> {
  const getCounts = (): Promise<number[]> =>
    observer.page.evaluate(() => Array.from({ length: 16 }, (_, slot) => room.getPlayer(slot).press_count));
  const startCounts = await getCounts();
  const others = members.filter((member) => member !== observer);
  const starts = await Promise.all(others.map((member) => member.getStatus()));
  await observer.page.evaluate(
    (type, count) => room.send({ type, data: new Uint8Array([count]) }),
    MESSAGE_PRESS,
    PRESS_COUNT,
  );
  for (const [index, member] of others.entries()) {
    // A machine that stalls for a second makes input stale, which the member then counts.
    await waitUntil(async () => {
      const { slot, inputsDropped } = await member.getStatus();
      const count = ((await getCounts())[slot] ?? 0) - (startCounts[slot] ?? 0);
      assert.ok(count <= PRESS_COUNT, `slot ${slot} has ${count} presses`);
      return count + inputsDropped - (starts[index]?.inputsDropped ?? 0) >= PRESS_COUNT;
    });
  }
}

async function checkEchoes(sender: PageMember, members: readonly Member[]): Promise<void> {
  for (const member of members.filter((other) => other !== sender)) {
    const mismatchedSizes = await sender.page.evaluate(
      async (to, type) => {
        const sizes = [0, 1, 1200, 30_000];
        const replies = await Promise.all(
          sizes.map(async (size) => {
            const data = Uint8Array.from({ length: size }, (_, index) => index % 251);
            return (await room.request({ to, type, data }, 60_000)).message.data.join() === data.join();
          }),
        );
        return sizes.filter((_, index) => !replies[index]);
      },
      (await member.getStatus()).playerId,
      MESSAGE_ECHO,
    );
    assert.deepEqual(mismatchedSizes, []);
  }
}

async function checkResumeAfterOutage(member: PageMember): Promise<void> {
  dropPackets('');
  await member.page.evaluate(() => game.waitUntil(() => room.getStatus().interrupted));
  dropPackets(undefined);
  await waitForProgress([member]);
}

export function defineTransportTests(): void {
  for (const transport of ['webrtc', 'websocket'] as const) {
    void it(`a mixed room on ${transport} survives loss, master migration and a relay restart`, async () => {
      const relay = await Relay.start();
      const { master, invite: url } = await hostNatively(relay);
      const playersCommand = `players ${/\/([\w-]+)#/.exec(url)?.[1] ?? ''}`;
      const countSessions = (): number => relay.runCommand(playersCommand).split(transport).length - 1;
      const chromium = await startTypeScriptMember('chromium', 'join', { url, transport });
      const firefox = await startTypeScriptMember('firefox', 'join', { url, transport });
      const chromiumC = await startCMember('chromium', 'join', url, transport);
      const firefoxC = await startCMember('firefox', 'join', url, transport);
      const pages = [chromium, firefox, chromiumC, firefoxC];
      const members = [...pages, new NativeMember('join', url)];
      await waitForProgress(members);
      assert.equal(countSessions(), pages.length);
      assert.deepEqual(
        await chromium.page.evaluate(() => [String(room.getCommon().large_number), room.getCommon().title]),
        ['18446744073709551614', 'café'],
      );

      setLoss(5);
      await checkPresses(chromium, members);
      await checkEchoes(firefox, members);

      // The master's baton_close delivers its last message, and passes the role to the next slot.
      const { tickCount, playerId } = await master.getStatus();
      await chromium.page.evaluate((to, type) => room.send({ to, type }), playerId, MESSAGE_CLOSE);
      const successor = await waitUntil(async () => {
        const statuses = await Promise.all(members.map((member) => member.getStatus()));
        return members.find((_, index) => statuses[index]?.isMaster);
      });
      assert.ok((await successor.getStatus()).tickCount >= tickCount);
      await waitForProgress(members);

      await relay.restart('SIGKILL');
      await waitUntil(() => countSessions() === pages.length);
      await waitForProgress(members);
      await checkPresses(firefox, members);
    });
  }

  void it('a browser prefers WebRTC, and resumes after an outage', async () => {
    const { invite: url } = await hostNatively(await Relay.start());
    // On a stalled machine, WebSocket may win one race.
    const member = await waitUntil(async () => {
      const candidate = await startTypeScriptMember('chromium', 'join', { url });
      if ((await candidate.getStatus()).transport === 'unreliable') return candidate;
      await candidate.page.evaluate(() => room.leave().then(() => undefined));
    });
    await checkResumeAfterOutage(member);
  });

  void it('a browser on WebSocket resumes after an outage', async () => {
    const { invite: url } = await hostNatively(await Relay.start());
    const member = await startTypeScriptMember('chromium', 'join', { url, transport: 'websocket' });
    await member.getStatus();
    await checkResumeAfterOutage(member);
  });

  for (const browser of ['chromium', 'firefox'] as const) {
    void it(`${browser} falls back to WebSocket if UDP is blocked, and for a host name with TLS`, async () => {
      dropPackets('meta l4proto udp');
      const blocked = await startTypeScriptMember(browser, 'host', { url: (await Relay.start()).url });
      assert.equal((await blocked.getStatus()).transport, 'reliable');
      dropPackets(undefined);

      const directory = createTempDirectory();
      runShell(`cd ${directory}; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
        -subj /CN=${RELAY_HOST} -keyout key.pem -out certificate.pem 2>/dev/null`);
      const { port } = await Relay.start(
        `certificate_file = ${directory}/certificate.pem\ncertificate_key_file = ${directory}/key.pem`,
      );
      const named = await startTypeScriptMember(browser, 'host', { url: `${RELAY_HOST}:${port}` });
      const { transport, relayAddress } = await named.page.evaluate(() => room.getStatus());
      assert.deepEqual([transport, relayAddress], ['websocket', `${RELAY_HOST}:${port}`]);
      await waitForProgress([new NativeMember('join', (await named.getStatus()).invite)]);
    });
  }

  void it('a browser connects to an IPv6 address on both transports', async () => {
    const url = `[${RELAY_IPV6}]:${(await Relay.start()).port}`;
    const master = await startTypeScriptMember('chromium', 'host', { url, transport: 'websocket' });
    const { invite } = await master.getStatus();
    await waitForProgress([await startTypeScriptMember('chromium', 'join', { url: invite, transport: 'webrtc' })]);
  });

  void it("a browser follows a cluster's redirect, by address and by URL", async () => {
    const cluster = `[cluster]\nstore = ${await startStore()}\nadvertise = ${RELAY_IP}`;
    const keyDirectory = createTempDirectory();
    const startRelay = async (webSettings: string, webPort?: number): Promise<Relay> => {
      const relay = await Relay.start(`${webSettings}\n${cluster}`, keyDirectory, webPort);
      await waitUntil(() => /"store": ?"up"/.test(relay.runCommand('--json status')));
      return relay;
    };
    const owner = await startRelay(`public_url = ws://${RELAY_HOST}:8080/owner`, 8080);
    const { invite } = await hostNatively(owner);
    const entry = await startRelay('');
    // Only the owner's public_url leads to its WebSocket.
    dropPackets(`tcp dport ${owner.port}`);
    for (const [host, transport] of [
      [RELAY_IP, 'webrtc'],
      [RELAY_IP, 'websocket'],
      [RELAY_HOST, 'auto'],
    ] as const) {
      const url = invite.replace(/[\d.]+:\d+/, `${host}:${entry.port}`);
      const member = await startTypeScriptMember('chromium', 'join', { url, transport });
      assert.equal(await member.page.evaluate(() => room.getStatus().relayAddress), owner.url);
      await waitForProgress([member]);
    }
  });

  void it("a page's baton_close returns at once, and still delivers the last message", async () => {
    const { url } = await Relay.start();
    const master = await startTypeScriptMember('chromium', 'host', { url, transport: 'webrtc' });
    const member = await startCMember('chromium', 'join', (await master.getStatus()).invite, 'webrtc');
    const events = await master.page.evaluate(
      async (to, type) => {
        const seen: string[] = [];
        room.on('message', (event) => seen.push(event.message.text));
        room.on('left', (event) => seen.push(event.reason));
        room.send({ to, type, data: 'last' });
        await game.waitUntil(() => seen.length === 2);
        return seen;
      },
      (await member.getStatus()).playerId,
      MESSAGE_CLOSE,
    );
    assert.deepEqual(events, ['last', 'left']);
  });
}
