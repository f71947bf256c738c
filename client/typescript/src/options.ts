// The options of host, join and joinOrHost, and their conversion to baton_options.
import {
  allocateStructs,
  extraOptionsStruct,
  LOG_LEVELS,
  optionsStruct,
  propertyStruct,
  SYNC_MODES,
  TRANSPORTS,
  varStruct,
} from './abi.js';
import { defineStruct, type Field, type Layout, type Member, type Value } from './layout.js';
import type { MoveFunction, PredictFunction } from './step.js';
import { BatonError, checkInteger, convertToBytes, rejectArgument, wasm, type Allocator } from './wasm.js';

export type Properties = Readonly<Record<string, string>>;
export type TransportOption = (typeof TRANSPORTS)[number];

/** Each has the meaning and the default of the field of baton_options with that name. */
export interface Options<
  Player extends Layout = Layout,
  Common extends Layout = Layout,
  Vars extends Layout = Layout,
  Private extends Layout = Layout,
> {
  /** host[:port][/room], an invite or a ticket. Several relays, separated by commas, select the nearest. */
  url: string;
  /** Name and version, such as "circles/1". It must equal the room's. */
  game?: string;
  player?: Player;
  common?: Common;
  input?: Vars;
  privatePlayer?: Private;
  /** Applies one tick of input to one player. The master runs it before each 'tick' event. */
  move?: MoveFunction<Value<Player>, Value<Common>, Value<Vars>>;
  /** In place of `move`: simulates any part of the state. */
  predict?: PredictFunction<Value<Player>, Value<Common>, Value<Vars>>;

  /** A room code, or an invite. */
  room?: string;
  name?: string;
  password?: string;
  token?: string | Uint8Array;
  /** Sent only to a relay that `url` pins with #fingerprint, and not if `url` is an invite: pass that as `room`. */
  authToken?: string;
  matchKey?: string;
  playerProperties?: Properties;
  canLead?: boolean;
  spectate?: boolean;
  /** 'auto' tries WebRTC first, and then WebSocket. */
  transport?: TransportOption;
  connectTimeoutMs?: number;
  maxRewindMs?: number;
  /** It must not use the room. */
  log?: (line: string) => void;
  logLevel?: (typeof LOG_LEVELS)[number];

  // Room settings: only the host's values apply.
  relayPassword?: string;
  roomProperties?: Properties;
  minPlayers?: number;
  maxPlayers?: number;
  maxSpectators?: number;
  tickRate?: number;
  stateRate?: number;
  waitMs?: number;
  manualStart?: boolean;
  fillVirtual?: boolean;
  lateJoin?: boolean;
  listed?: boolean;
  dedicated?: boolean;
  largeState?: boolean;
  /** Lockstep. The default is true only if `transport` is 'websocket'. */
  sync?: boolean;
  syncWindow?: number;
  takeoverMs?: number;
  timeoutMs?: number;
}

const TEXT_OPTIONS = ['url', 'game', 'room', 'name', 'password', 'authToken', 'matchKey', 'relayPassword'] as const;
const FLAG_OPTIONS = [
  'canLead',
  'spectate',
  'manualStart',
  'fillVirtual',
  'lateJoin',
  'listed',
  'dedicated',
  'largeState',
] as const;
const INTEGER_OPTIONS = [
  'connectTimeoutMs',
  'minPlayers',
  'maxPlayers',
  'maxSpectators',
  'tickRate',
  'stateRate',
  'waitMs',
  'syncWindow',
  'takeoverMs',
  'timeoutMs',
] as const;
const BLOCK_OPTIONS = ['player', 'common', 'input', 'privatePlayer'] as const;
const OPTION_NAMES = new Set<string>([
  ...TEXT_OPTIONS,
  ...FLAG_OPTIONS,
  ...INTEGER_OPTIONS,
  ...BLOCK_OPTIONS,
  'move',
  'predict',
  'token',
  'playerProperties',
  'roomProperties',
  'transport',
  'maxRewindMs',
  'log',
  'logLevel',
  'sync',
]);
const INT32_MAX = 2 ** 31 - 1;

export function convertInteger(name: string, value = 0): number {
  return checkInteger(`options.${name}`, value, 0, INT32_MAX);
}

/** Returns the index of `value`, or 0 for undefined. */
export function convertEnum<T>(name: string, value: T | undefined, values: readonly T[]): number {
  if (value === undefined) return 0;
  if (values.includes(value)) return values.indexOf(value);
  return rejectArgument(`options.${name}`, value, `one of ${values.filter((item) => item !== undefined).join(', ')}`);
}

export function allocateProperties(allocator: Allocator, name: string, properties: Properties = {}): number {
  return allocateStructs(
    allocator,
    propertyStruct,
    Object.entries(properties).map(([key, value]) => ({
      key: allocator.copyText(`A key of options.${name}`, key),
      value: allocator.copyText(`options.${name}.${key}`, value),
    })),
  );
}

function allocateVars(allocator: Allocator, members: readonly Member[] | undefined): number {
  if (!members?.length) return 0;
  return allocateStructs(
    allocator,
    varStruct,
    members.map(({ name, offset, field }) => ({
      name: allocator.copyText('The name of a variable', name),
      type: field.type,
      offset,
      size: field.size,
      elementSize: field.element?.size ?? 0,
      members: allocateVars(allocator, field.members),
    })),
  );
}

export function defineBlock<L extends Layout>(layout: L | undefined): Field<Value<L>> {
  return defineStruct(layout ?? ({} as L));
}

/** Returns the address of a baton_options. libbaton checks the values. */
export function allocateOptions(
  allocator: Allocator,
  options: Omit<Options, 'move' | 'predict'>,
  user: number,
  hasStep: boolean,
): number {
  for (const name of Object.keys(options))
    if (!OPTION_NAMES.has(name)) throw new BatonError('bad_argument', `options.${name} is not an option.`);
  const token = options.token === undefined ? undefined : convertToBytes('options.token', options.token);
  const fields: Partial<Value<typeof optionsStruct>> = {
    token: token ? allocator.copyBytes(token) : 0,
    tokenSize: token?.length ?? 0,
    transport: convertEnum('transport', options.transport, TRANSPORTS),
    sync: convertEnum('sync', options.sync, SYNC_MODES),
    logLevel: convertEnum('logLevel', options.logLevel, LOG_LEVELS),
    log: options.log ? wasm._bt_get_log_callback() : 0,
    predict: hasStep ? wasm._bt_get_predict_callback() : 0,
    user,
    extra: allocateStructs(allocator, extraOptionsStruct, [
      {
        size: extraOptionsStruct.size,
        roomProperties: allocateProperties(allocator, 'roomProperties', options.roomProperties),
        playerProperties: allocateProperties(allocator, 'playerProperties', options.playerProperties),
        maxRewindMs: convertInteger('maxRewindMs', options.maxRewindMs),
      },
    ]),
  };
  for (const name of TEXT_OPTIONS) fields[name] = allocator.copyText(`options.${name}`, options[name]);
  for (const name of FLAG_OPTIONS) fields[name] = options[name] ?? false;
  for (const name of INTEGER_OPTIONS) fields[name] = convertInteger(name, options[name]);
  for (const name of BLOCK_OPTIONS) {
    const { size, members } = defineBlock(options[name]);
    fields[name] = { size, vars: allocateVars(allocator, members) };
  }
  return allocateStructs(allocator, optionsStruct, [fields]);
}
