// The script of the tests' page: the game of member.c in TypeScript, and a loader for member.c itself.
import * as baton from 'baton';
import { array, bool, bytes, f32, i32, linear, precision, text, u16, u32, u64 } from 'baton';
import { KEY_COUNTED, MESSAGE_ECHO, MESSAGE_PRESS, TIMEOUT_MS, type MemberStatus } from './member_protocol.js';

const PRESS_INTERVAL_TICKS = 4;
const LARGE_NUMBER = 2n ** 64n - 2n;
const player = { x: linear(f32), y: precision(linear(f32), 4), press_count: u16, is_held: bool, unused: bytes(1) };
const common = {
  tick_count: u32,
  large_number: u64,
  title: text(20),
  bodies: array({ x: linear(f32), y: linear(f32), z: linear(f32) }, 60),
  scores: array(i32, 52),
};

export type GameRoom = baton.Room<baton.Value<typeof player>, baton.Value<typeof common>>;
export type GameOptions = Omit<baton.Options, 'player' | 'common' | 'input' | 'privatePlayer' | 'move' | 'predict'>;

function simulateTick(room: GameRoom): void {
  const world = room.getCommon();
  world.tick_count++;
  world.large_number = LARGE_NUMBER;
  world.title = 'café';
  world.bodies.forEach((body, index) => (body.x = ((world.tick_count * index) % 4096) / 8));
  for (const slot of room.listOccupiedSlots()) {
    const input = room.getInput(slot);
    room.getPlayer(slot).is_held = input.isHeld(KEY_COUNTED);
    if (input.wasPressed(KEY_COUNTED)) room.getPlayer(slot).press_count++;
  }
}

async function play(mode: 'host' | 'join', options: GameOptions): Promise<GameRoom> {
  const room = await baton[mode]({
    game: 'web-test/1',
    player,
    common,
    canLead: !options.spectate,
    lateJoin: true,
    sync: false,
    connectTimeoutMs: TIMEOUT_MS,
    takeoverMs: 2 * TIMEOUT_MS,
    timeoutMs: 4 * TIMEOUT_MS,
    ...options,
  });
  let pendingPresses = 0,
    tickCount = 0;
  if (room.isMaster()) room.start();
  room.on('message', (event) => {
    if (event.message.type === MESSAGE_PRESS) pendingPresses = event.message.data[0] ?? 0;
    if (event.message.type === MESSAGE_ECHO) room.reply(event, event.message);
  });
  room.on('tick', () => {
    if (room.isMaster()) simulateTick(room);
    if (pendingPresses === 0 || ++tickCount % PRESS_INTERVAL_TICKS !== 0) return;
    pendingPresses--;
    room.setKey(KEY_COUNTED, true);
    room.setKey(KEY_COUNTED, false);
  });
  let error = '';
  room.on('closed', (event) => (error = event.text));
  game.getStatus = () => {
    const { slot, playerId, transport, inputsDropped } = room.getStatus();
    const { tick_count: tickCount, title } = room.getCommon();
    return {
      invite: room.getInvite(),
      slot,
      playerId,
      isMaster: room.isMaster(),
      tickCount,
      inputsDropped,
      title,
      error,
      transport: transport === 'websocket' ? 'reliable' : 'unreliable',
    };
  };
  return (globalThis.room = room);
}

async function runMemberProgram(programArguments: string[]): Promise<void> {
  const path = new URL('member.mjs', import.meta.url).href;
  const { default: createModule } = (await import(path)) as { default: (settings: object) => Promise<unknown> };
  await createModule({
    arguments: programArguments,
    print: (line: string) => (game.getStatus = () => JSON.parse(line) as MemberStatus),
  });
}

/** In the page, where a test's many small steps would each cost a round trip. */
async function waitUntil(condition: () => unknown): Promise<void> {
  for (const deadline = Date.now() + TIMEOUT_MS; !condition();) {
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${String(condition)}`);
    await new Promise((resolve) => setTimeout(resolve, 10));
  }
}

const game = { baton, play, runMemberProgram, waitUntil, getStatus: (): MemberStatus | undefined => undefined };
type Game = typeof game;

declare global {
  var game: Game, room: GameRoom;
}
globalThis.game = game;
