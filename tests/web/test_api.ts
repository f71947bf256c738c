// The TypeScript package's API. Each test runs all its members in one page.
import assert from 'node:assert/strict';
import { it } from 'node:test';
import type { GameOptions } from './game.js';
import { TIMEOUT_MS } from './member_protocol.js';
import { openPage } from './members.js';
import { Relay, RELAY_IP, waitUntil } from './system.js';

async function runInPage<T>(test: (options: GameOptions) => Promise<T>): Promise<T> {
  const { url } = await Relay.start();
  const options = { url, game: 'api/1', lateJoin: true, connectTimeoutMs: TIMEOUT_MS, takeoverMs: TIMEOUT_MS };
  return (await openPage('chromium')).evaluate(test, options);
}

export function defineApiTests(): void {
  void it('quick match, properties, search, passwords and events', async () => {
    const result = await runInPage(async (options) => {
      const { joinOrHost, host, join, findRooms, u8, BatonError } = game.baton;
      const shared = { ...options, player: { level: u8 }, matchKey: 'ranked', listed: true };
      const first = await joinOrHost({ ...shared, name: 'Ada', roomProperties: { map: 'dunes' } });
      const joins: string[] = [];
      first.on('joined', ({ text, token }) => joins.push(text + new TextDecoder().decode(token)));
      const second = await joinOrHost({ ...shared, name: 'Bo', token: '+token', playerProperties: { team: 'red' } });
      first.setRoomProperty('mode', 'duel');
      await game.waitUntil(() => second.getRoomProperty('mode') && first.getPlayerProperty('team', 1));
      const { rooms } = await findRooms({ url: options.url, filter: { map: 'dunes' }, timeoutMs: 60_000 });

      const locked = await host({ ...options, player: { level: u8 }, password: 'secret' });
      const joinLocked = (password: string): Promise<unknown> =>
        join({ ...options, player: { level: u8 }, url: locked.getInvite(), password }).then(
          (member) => member.getStatus().slot,
          (error: unknown) => error instanceof BatonError && error.reason,
        );
      const passwordResults = [await joinLocked('wrong'), await joinLocked('secret')];

      first.getPlayer(1).level = 7;
      await game.waitUntil(() => second.getPlayer().level === 7);
      const closed = new Promise((resolve) => second.on('closed', ({ reason, text }) => resolve([reason, text])));
      first.kick(second.getStatus().playerId, 'bye');
      return {
        joins,
        passwordResults,
        closed: await closed,
        team: locked.getPlayerProperty('team') ?? null,
        found: rooms.map(({ players, properties }) => [players, properties.map]),
        final: [second.getStatus().phase, JSON.stringify(second.getPlayer(0))],
        left: (await first.leave()).reason,
      };
    });
    assert.deepEqual(result, {
      joins: ['Ada', 'Bo+token'],
      passwordResults: ['wrong_password', 1],
      closed: ['kicked', 'bye'],
      team: null,
      found: [[2, 'dunes']],
      final: ['closed', '{"level":0}'],
      left: 'left',
    });
  });

  void it('prediction leads the state, and rewind returns what the viewer saw', async () => {
    const result = await runInPage(async (options) => {
      const { host, join, f32, linear, i8 } = game.baton;
      const connect = (open: typeof host, url: string) =>
        open({
          ...options,
          url,
          player: { x: linear(f32) },
          common: { targetX: linear(f32) },
          input: { speed: i8 },
          move(player, input) {
            player.x += input.vars.speed;
          },
        });
      const master = await connect(host, options.url),
        player = await connect(join, master.getInvite());
      master.start();
      player.simulateNetwork({ delayMs: 100 });
      let rewindDistance = 0;
      master.on('tick', () => {
        master.getCommon().targetX++;
        if (master.getInput(1).vars.speed) rewindDistance = master.getCommon().targetX - master.rewindCommon(1).targetX;
      });
      await game.waitUntil(() => player.getStatus().phase === 'playing' && player.viewCommon().targetX > 60);
      player.setVars({ speed: 2 });
      // A round trip is 12 ticks.
      await game.waitUntil(() => player.viewCommon().targetX && player.viewPlayer().x > player.getPlayer().x + 2 * 6);
      await game.waitUntil(() => rewindDistance > 6);
      player.setVars({ speed: 0 });
      await game.waitUntil(
        () => master.getInput(1).vars.speed === 0 && player.viewPlayer().x === master.getPlayer(1).x,
      );
      return master.getPlayer(1).x > 0;
    });
    assert.ok(result);
  });

  void it('a large state reaches a spectator, and a private block only its owner', async () => {
    const result = await runInPage(async (options) => {
      const { host, join, array, u8, u32 } = game.baton;
      const shared = {
        ...options,
        player: { level: u8 },
        common: { tiles: array(u32, 3000) },
        privatePlayer: { card: u8 },
        largeState: true,
        maxSpectators: 1,
        transport: 'webrtc' as const,
      };
      const master = await host(shared),
        url = master.getInvite();
      const player = await join({ ...shared, url }),
        spectator = await join({ ...shared, url, spectate: true });
      const tiles = [...crypto.getRandomValues(new Uint32Array(3000))];
      master.on('tick', () => {
        master.getCommon().tiles = tiles;
        Object.assign(master.getPrivatePlayer(1) ?? {}, { card: 9 });
      });
      await game.waitUntil(
        () => spectator.getCommon().tiles.join() === tiles.join() && player.getPrivatePlayer()?.card,
      );
      return [player.getPrivatePlayer(), player.getPrivatePlayer(0) ?? null, spectator.getPrivatePlayer(1) ?? null];
    });
    assert.deepEqual(result, [{ card: 9 }, null, null]);
  });

  void it("the master's assignments are converted as in C, and nested objects are copied by value", async () => {
    const states = await runInPage(async (options) => {
      const { host, join, array, bytes, f32, text, u8 } = game.baton;
      const common = { level: u8, x: f32, name: text(4), items: array({ id: u8 }, 3), left: bytes(1), right: bytes(1) };
      const master = await host({ ...options, common }),
        player = await join({ ...options, common, url: master.getInvite() });
      const world = master.getCommon(),
        results: string[][] = [];
      const changes = [
        () => Object.assign(world, { level: 300, x: 0.1, name: 'abcdef' }),
        () => world.items.forEach((item, index) => (item.id = index + 1)),
        () => world.items.reverse().push({ id: 9 }),
        () => world.items.fill(world.items[0] ?? { id: 0 }, 1, 2),
        () => Object.assign(world.items[0] ?? {}, { id: 7 }),
        () => world.left.set([5]),
        () => ([world.left, world.right] = [world.right, world.left]),
      ];
      master.start();
      for (const change of changes) {
        change();
        const tick = master.getStateTick();
        await game.waitUntil(() => player.getStateTick() > tick + 1);
        results.push([world, player.getCommon()].map((state) => JSON.stringify(state)));
      }
      return results;
    });
    for (const [masterState, playerState] of states) assert.equal(playerState, masterState);
    assert.deepEqual(JSON.parse(states.at(-1)?.[0] ?? ''), {
      level: 44,
      x: Math.fround(0.1),
      name: 'abc',
      items: [{ id: 7 }, { id: 3 }, { id: 1 }],
      left: { 0: 0 },
      right: { 0: 5 },
    });
  });

  void it('a nested object that the master moves between two blocks keeps its value', async () => {
    const values = await runInPage(async (options) => {
      const { host, u8 } = game.baton;
      const master = await host({ ...options, player: { hand: { card: u8 } }, common: { pile: { card: u8 } } });
      const player = master.getPlayer(),
        world = master.getCommon(),
        results: number[][] = [];
      const changes = [
        () => ([player.hand.card, world.pile.card] = [1, 2]),
        () => ([player.hand, world.pile] = [world.pile, player.hand]),
        () => ([world.pile, player.hand] = [player.hand, { card: 3 }]),
      ];
      master.start();
      await game.waitUntil(() => master.getStatus().phase === 'playing');
      for (const change of changes) {
        change();
        const tick = master.getStateTick();
        await game.waitUntil(() => master.getStateTick() > tick + 1);
        results.push([player.hand.card, world.pile.card]);
      }
      return results;
    });
    assert.deepEqual(values, [
      [1, 2],
      [2, 1],
      [3, 2],
    ]);
  });

  void it('the final state has the assignments that precede `end`, also if the master then draws', async () => {
    const winner = await runInPage(async (options) => {
      const { host, join, u8 } = game.baton;
      const shared = { ...options, common: { winner: u8 } };
      const master = await host(shared),
        player = await join({ ...shared, url: master.getInvite() });
      master.start();
      await game.waitUntil(() => player.getStateTick() > 1);
      master.getCommon().winner = 3;
      master.end();
      master.viewCommon();
      await new Promise((resolve) => player.on('closed', resolve));
      return player.getCommon().winner;
    });
    assert.equal(winner, 3);
  });

  void it('a view follows a change to any one value, whatever its size and alignment', async () => {
    const states = await runInPage(async (options) => {
      const { host, join, array, bool, bytes, f32, f64, i16, text, u8, u64 } = game.baton;
      const layouts = {
        player: { first: u8, name: text(5), last: u8 },
        common: { flag: bool, wide: f64, items: array({ id: u8, y: i16 }, 3), data: bytes(7), count: u64, x: f32 },
      };
      const master = await host({ ...options, ...layouts }),
        player = await join({ ...options, ...layouts, url: master.getInvite() });
      const world = master.getCommon(),
        results: string[][] = [];
      const changes = [
        () => (master.getPlayer(1).last = 1),
        () => (master.getPlayer(1).name = 'abc'),
        () => (master.getPlayer(1).name = 'abcd'),
        () => (master.getPlayer(1).first = 2),
        () => (world.wide = 1),
        () => (world.wide += Number.EPSILON), // only the low word
        () => (world.count = 1n << 32n), // only the high word
        () => Object.assign(world.items[1] ?? {}, { y: -3 }),
        () => Object.assign(world.items[2] ?? {}, { id: 4 }),
        () => (world.data[6] = 5),
        () => (world.flag = true),
        () => (world.x = -0),
      ];
      const formatState = (...blocks: unknown[]): string =>
        JSON.stringify(blocks, (_, value: unknown) =>
          typeof value === 'bigint' ? String(value) : Object.is(value, -0) ? '-0' : value,
        );
      const formatView = (): string => formatState(player.viewPlayer(), player.viewCommon());
      master.start();
      await game.waitUntil(() => player.getStatus().phase === 'playing');
      for (const change of changes) {
        const previousView = formatView();
        change();
        await game.waitUntil(() => formatView() !== previousView);
        results.push([formatView(), formatState(master.getPlayer(1), world)]);
      }
      return results;
    });
    for (const [view, masterState] of states) assert.equal(view, masterState);
    assert.match(states.at(-1)?.[0] ?? '', /"x":"-0"/);
  });

  void it("with runFrame, a game's own loop gets the ticks, and the room keeps running when it stops", async () => {
    const nestedTickCount = await runInPage(async (options) => {
      const { host, join, u32 } = game.baton;
      const shared = { ...options, common: { count: u32 } };
      const master = await host(shared),
        player = await join({ ...shared, url: master.getInvite() });
      let isInFrame = false,
        frameTickCount = 0,
        nestedTickCount = 0;
      master.start();
      master.on('tick', () => {
        const count = ++master.getCommon().count;
        master.runFrame();
        nestedTickCount += master.getCommon().count - count;
        if (isInFrame) frameTickCount++;
      });
      void (async () => {
        while (frameTickCount < 60) {
          await new Promise(requestAnimationFrame);
          isInFrame = true;
          master.runFrame();
          isInFrame = false;
        }
      })();
      await game.waitUntil(() => frameTickCount >= 60);
      const expectedCount = master.getCommon().count + 60;
      await game.waitUntil(() => player.viewCommon().count > expectedCount);
      return nestedTickCount;
    });
    assert.equal(nestedTickCount, 0);
  });

  void it("'draw' sees new states, and the room keeps running when animation frames stop", async () => {
    const drawCountAfterClose = await runInPage(async (options) => {
      const { host, join, u32 } = game.baton;
      const shared = { ...options, common: { count: u32 } };
      const master = await host(shared),
        player = await join({ ...shared, url: master.getInvite() });
      let drawnCount = 0,
        drawCount = 0;
      master.start();
      master.on('tick', () => master.getCommon().count++);
      const removeListener = master.on('draw', () => undefined);
      player.on('draw', () => {
        drawnCount = player.viewCommon().count;
        drawCount++;
      });
      await game.waitUntil(() => drawnCount > 60);
      removeListener();
      const expectedCount = master.getCommon().count + 60;
      await game.waitUntil(() => drawnCount > expectedCount);
      await player.leave();
      drawCount = 0;
      for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
      return drawCount;
    });
    assert.equal(drawCountAfterClose, 0);
  });

  void it('the keyboard and pointer bindings reach the master, and a blur releases keys', async () => {
    const { url } = await Relay.start(),
      page = await openPage('chromium');
    const log = await page.evaluateHandle(
      async (options) => {
        const { bindKeyboard, bindPointer, getButtonKey } = game.baton,
          key = 7,
          entries: string[] = [];
        const canvas = document.body.appendChild(
          Object.assign(document.createElement('canvas'), { width: 400, height: 400 }),
        );
        canvas.style.cssText = 'position: fixed; left: 0; top: 0; width: 200px; height: 200px';
        await game.play('host', options);
        await game.waitUntil(() => room.getStatus().phase === 'playing');
        bindKeyboard(room, { KeyW: key, ArrowUp: key });
        bindPointer(room, canvas);
        room.on('tick', () => {
          const input = room.getInput();
          if (input.wasPressed(key)) entries.push('press');
          if (input.wasReleased(key)) entries.push('release');
          if (input.wasPressed(getButtonKey(0))) entries.push(`click ${input.mouseX} ${input.mouseY}`);
        });
        return entries;
      },
      { url },
    );
    await page.keyboard.down('KeyW');
    await page.keyboard.press('ArrowUp');
    await page.mouse.click(50, 100);
    await waitUntil(() => log.evaluate((entries) => entries.length >= 2));
    await page.evaluate(() => dispatchEvent(new Event('blur')));
    await waitUntil(() => log.evaluate((entries) => entries.length >= 3));
    assert.deepEqual(await log.jsonValue(), ['press', 'click 100 200', 'release']);
  });

  void it('a gamepad reaches the master only while the page has the focus', async () => {
    const inputs = await runInPage(async (options) => {
      const key = 7,
        master = await game.play('host', options);
      const gamepad = { axes: [-1, 0.1], buttons: [{ pressed: true }] };
      Object.assign(navigator, { getGamepads: () => [null, gamepad] });
      game.baton.bindGamepad(master, { 0: key });
      const results: unknown[] = [];
      for (const hasFocus of [true, false]) {
        document.hasFocus = () => hasFocus;
        await game.waitUntil(() => master.getInput().isHeld(key) === hasFocus);
        results.push(master.getInput().axes.slice(0, 2));
      }
      return results;
    });
    assert.deepEqual(inputs, [
      [-32767, 0],
      [0, 0],
    ]);
  });

  void it('a list of relays selects one that responds', async () => {
    const { url } = await Relay.start(),
      page = await openPage('chromium');
    await page.evaluate((list) => game.play('host', { url: list }).then(() => undefined), `${RELAY_IP}:9999,${url}`);
    assert.equal(await page.evaluate(() => room.getStatus().relayAddress), url);
  });

  void it('invalid options and calls yield errors that name the cause', async () => {
    const messages = await runInPage(async (options) => {
      const { host, join, u8, u16 } = game.baton;
      const master = await host({ ...options, player: { level: u8 } });
      const calls = [
        () => host({ ...options, maxPlayers: 17 }),
        () => host({ ...options, tickRate: 1.5 }),
        () => host({ ...options, ...{ maxplayers: 2 } }),
        () => host({ ...options, player: { level: 'u8' as never } }),
        () => join({ ...options, url: '' }),
        () => join({ ...options, url: master.getInvite(), player: { level: u16 } }),
        () => join({ ...options, url: `${options.url.split(':')[0] ?? ''}:9999/ROOM`, connectTimeoutMs: 500 }),
        () => master.getPlayer(16),
        () => master.send({ type: 70_000 }),
      ];
      const results: string[] = [];
      for (const call of calls)
        results.push(
          await Promise.resolve()
            .then<unknown>(call)
            .then(() => 'no error', String),
        );
      return results;
    });
    const expected = [
      /max_players is 17/,
      /tickRate is 1.5/,
      /maxplayers is not an option/,
      /level is "u8"/,
      /cannot search the LAN/,
      /level.*u(8|16)/,
      /No response.*\[web\] enabled/,
      /slot is 16/,
      /message.type is 70000/,
    ];
    expected.forEach((pattern, index) => assert.match(messages[index] ?? '', pattern));
  });
}
