// The structs and enums of baton.h for wasm32. client/lib/abi.c asserts that they never change.
import { array, bool, bytes, defineStruct, f32, i16, i32, text, u16, u32, u64, type Field } from './layout.js';
import { getMemory, type Allocator } from './wasm.js';

export const MAX_PLAYERS = 16;
export const KEY_COUNT = 512,
  BUTTON_COUNT = 8,
  AXIS_COUNT = 8;
export const KEY_SET_BYTES = (KEY_COUNT + BUTTON_COUNT) / 8;
export const SELF_SLOT = -3;
export const RECIPIENTS = { master: 0xfffffffe, everyone: 0xffffffff };
export const FOUND_ROOM = 2,
  FOUND_END = 3;

export const TRANSPORTS = ['auto', 'webrtc', 'websocket'] as const;
export const SYNC_MODES = [undefined, true, false] as const;
export const LOG_LEVELS = ['info', 'frames', 'mispredictions'] as const;
export const PHASES = ['connecting', 'lobby', 'playing', 'closed'] as const;
export const SLOT_KINDS = ['empty', 'human', 'virtual'] as const;
export const EVENT_TYPES = [
  undefined,
  'connected',
  'closed',
  'joined',
  'left',
  'started',
  'lobby',
  'master',
  'died',
  'revived',
  'interrupted',
  'resumed',
  'spectatorJoined',
  'spectatorLeft',
  'rejoined',
  'refused',
  'message',
  'reply',
  'undelivered',
  'missed',
  'properties',
] as const;

const pointer = u32;
const name = text(33);
const block = { size: u32, vars: pointer };

function defineEnum<T>(values: readonly T[]): Field<T> {
  return {
    ...i32,
    createCodec: () => ({
      read: (memory, address) => values[memory.getInt32(address, true)] as T,
      write: (memory, address, value) => memory.setInt32(address, values.indexOf(value), true),
    }),
  };
}

const counter: Field<number> = {
  ...u64,
  createCodec: () => ({
    read: (memory, address) => Number(memory.getBigUint64(address, true)),
    write: (memory, address, value) => memory.setBigUint64(address, BigInt(value), true),
  }),
};

/** Padding, which reads as undefined. */
function reserveWords(count: number): Field<undefined> {
  return { ...u32, size: 4 * count, createCodec: () => ({ read: () => undefined, write: () => undefined }) };
}

export const varStruct = defineStruct({
  name: pointer,
  type: u32,
  offset: u32,
  size: u32,
  elementSize: u32,
  members: pointer,
});

export const propertyStruct = defineStruct({ key: pointer, value: pointer });

export const extraOptionsStruct = defineStruct({
  size: u32,
  roomProperties: pointer,
  playerProperties: pointer,
  maxRewindMs: u32,
  relay: pointer,
});

export const optionsStruct = defineStruct({
  url: pointer,
  game: pointer,
  player: block,
  common: block,
  input: block,
  room: pointer,
  name: pointer,
  password: pointer,
  token: pointer,
  tokenSize: u32,
  canLead: bool,
  spectate: bool,
  networkThread: bool,
  transport: i32,
  family: i32,
  discoveryPort: u16,
  connectTimeoutMs: u32,
  move: pointer,
  log: pointer,
  logLevel: i32,
  user: pointer,
  relayPassword: pointer,
  minPlayers: i32,
  maxPlayers: i32,
  maxSpectators: i32,
  tickRate: i32,
  waitMs: u32,
  manualStart: bool,
  fillVirtual: bool,
  lateJoin: bool,
  listed: bool,
  dedicated: bool,
  sync: i32,
  syncWindow: i32,
  takeoverMs: u32,
  timeoutMs: u32,
  privatePlayer: block,
  largeState: bool,
  predict: pointer,
  stateRate: i32,
  matchKey: pointer,
  authToken: pointer,
  extra: pointer,
});

export const inputStruct = defineStruct({
  changed: bool,
  inWindow: bool,
  mouseX: i16,
  mouseY: i16,
  motionX: i32,
  motionY: i32,
  wheelX: i32,
  wheelY: i32,
  axes: array(i16, AXIS_COUNT),
  vars: pointer,
  keySets: bytes(3 * KEY_SET_BYTES),
});

export const stepStruct = defineStruct({
  players: array(pointer, MAX_PLAYERS),
  common: pointer,
  inputs: array(pointer, MAX_PLAYERS),
  occupied: array(bool, MAX_PLAYERS),
  slotCount: i32,
  localSlot: i32,
  tick: u32,
  isReplay: bool,
  handle: pointer,
  user: pointer,
});

export const messageStruct = defineStruct({
  to: u32,
  type: u16,
  data: pointer,
  size: u32,
  object: u64,
  channel: i32,
  unreliable: bool,
  reserved: reserveWords(2),
});

export const eventStruct = defineStruct({
  type: defineEnum(EVENT_TYPES),
  reason: i32,
  slot: i32,
  playerId: u32,
  text: pointer,
  token: pointer,
  tokenSize: u32,
  message: messageStruct,
  tick: u32,
  id: u32,
  reserved: reserveWords(4),
});

export const slotStruct = defineStruct({
  kind: defineEnum(SLOT_KINDS),
  playerId: u32,
  alive: bool,
  interrupted: bool,
  canLead: bool,
  name,
  roundTripMs: f32,
  reserved: reserveWords(1),
});

export const statusStruct = defineStruct({
  phase: defineEnum(PHASES),
  slot: i32,
  masterSlot: i32,
  playerId: u32,
  masterId: u32,
  epoch: u32,
  players: i32,
  spectators: i32,
  tickRate: i32,
  locked: bool,
  paused: bool,
  synchronised: bool,
  interrupted: bool,
  waitingFor: u32,
  transport: defineEnum([undefined, 'webrtc', 'websocket'] as const),
  localAddress: reserveWords(16),
  relayAddress: text(64),
  roundTripMs: f32,
  loss: f32,
  bytesSent: counter,
  bytesReceived: counter,
  packetsSent: counter,
  packetsReceived: counter,
  statesReceived: counter,
  inputsDropped: counter,
  stateRate: f32,
  reserved: reserveWords(7),
});

export const searchOptionsStruct = defineStruct({
  url: pointer,
  game: pointer,
  page: u32,
  transport: i32,
  family: i32,
  discoveryPort: u16,
  timeoutMs: u32,
  filter: pointer,
  reserved: reserveWords(3),
});

export const foundStruct = defineStruct({
  type: i32,
  reason: i32,
  relay: name,
  room: name,
  game: name,
  invite: text(384),
  roundTripMs: f32,
  players: i32,
  maxPlayers: i32,
  phase: defineEnum(PHASES),
  needsPassword: bool,
  open: bool,
  nextPage: u32,
  properties: pointer,
  reserved: reserveWords(3),
});

/** Returns a new object. */
export function readStruct<T>(struct: Field<T>, address: number): T {
  return struct.createCodec().read(getMemory(), address);
}

/** Writes `items`, whose omitted members are zero, and a zeroed terminator. Returns the address. */
export function allocateStructs<T>(allocator: Allocator, struct: Field<T>, items: readonly Partial<T>[]): number {
  const start = allocator.allocate((items.length + 1) * struct.size);
  const codec = struct.createCodec();
  items.forEach((item, index) => {
    const address = start + index * struct.size;
    codec.write(getMemory(), address, { ...codec.read(getMemory(), address), ...item });
  });
  return start;
}
