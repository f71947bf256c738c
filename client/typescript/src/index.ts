// Baton for browsers: libbaton as WebAssembly, with a typed API. docs/web.md is its manual.
import type { Layout, Value } from './layout.js';
import type { Options } from './options.js';
import { Room } from './room.js';

export { bindGamepad, bindKeyboard, bindPointer, type Unbind } from './devices.js';
export type { EventType, Message, OutgoingMessage, RoomEvent } from './events.js';
export { getButtonKey, type Input } from './input.js';
export {
  angle,
  array,
  bool,
  bytes,
  degrees,
  f32,
  f64,
  i16,
  i32,
  i64,
  i8,
  jump,
  linear,
  precision,
  text,
  u16,
  u32,
  u64,
  u8,
  type Field,
  type Layout,
  type DeepReadonly,
  type Value,
} from './layout.js';
export type { Options, Properties } from './options.js';
export type { Room } from './room.js';
export { findRooms, type FoundRoom, type SearchOptions } from './search.js';
export type { Slot, Status } from './status.js';
export type { Step } from './step.js';
export { BatonError } from './wasm.js';

/** Resolves to the room once connected, or rejects with a BatonError. */
export type Connect = <Player extends Layout, Common extends Layout, Vars extends Layout, Private extends Layout>(
  options: Options<Player, Common, Vars, Private>,
) => Promise<Room<Value<Player>, Value<Common>, Value<Vars>, Value<Private>>>;

/** Creates a room, with this member as its master. */
export const host: Connect = (options) => Room.open('_baton_host', options);
/** Joins the room of an invite or a ticket. */
export const join: Connect = (options) => Room.open('_baton_join', options);
/** Quick match: joins the fullest open room of `game` and `matchKey`, or hosts one. */
export const joinOrHost: Connect = (options) => Room.open('_baton_join_or_host', options);
