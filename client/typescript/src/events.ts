// Events and messages, and their conversion from baton_event and to baton_message.
import { allocateStructs, eventStruct, messageStruct, RECIPIENTS, type EVENT_TYPES } from './abi.js';
import {
  checkInteger,
  convertToBytes,
  decoder,
  getMemory,
  getResultName,
  readBytes,
  readText,
  type Allocator,
} from './wasm.js';

export type EventType = NonNullable<(typeof EVENT_TYPES)[number]>;

/** What `send`, `request` and `reply` take. */
export interface OutgoingMessage {
  /** A player id. The default is 'everyone', and for a request 'master'. */
  to?: number | 'master' | 'everyone';
  /** 0 to 65535, defined by the game. */
  type?: number;
  /** A string is sent as UTF-8. */
  data?: string | Uint8Array;
  /** From `room.createObjectId`. */
  object?: bigint;
  /** 0 to 3. Ordering is per channel. */
  channel?: number;
  unreliable?: boolean;
}

export interface Message {
  readonly type: number;
  readonly data: Uint8Array;
  /** `data`, decoded as UTF-8. */
  readonly text: string;
  readonly object: bigint;
  readonly channel: number;
  readonly unreliable: boolean;
}

/** The fields that each type sets are those of baton_event. */
export interface RoomEvent {
  readonly type: EventType;
  /** The name of a baton_result, such as "kicked", or "ok". */
  readonly reason: string;
  /** -1 for a member without one. */
  readonly slot: number;
  readonly playerId: number;
  /** The member's name or, for 'closed', the explanation. */
  readonly text: string;
  readonly token: Uint8Array;
  readonly message: Message;
  readonly tick: number;
  /** For 'message', nonzero if the sender waits for `room.reply`. */
  readonly id: number;
}

const UINT16_MAX = 0xffff,
  UINT32_MAX = 0xffffffff,
  MAX_CHANNEL = 3;
const eventCodec = eventStruct.createCodec();

export function readEvent(address: number): { event: RoomEvent; result: number } {
  const { type, reason, slot, playerId, text, token, tokenSize, message, tick, id } = eventCodec.read(
    getMemory(),
    address,
  );
  const data = readBytes(message.data, message.size);
  const event: RoomEvent = {
    type: type as EventType,
    reason: getResultName(reason),
    slot,
    playerId,
    tick,
    id,
    text: readText(text),
    token: readBytes(token, tokenSize),
    message: {
      type: message.type,
      data,
      object: message.object,
      channel: message.channel,
      unreliable: message.unreliable,
      get text() {
        return decoder.decode(data);
      },
    },
  };
  return { event, result: reason };
}

export function allocateMessage(allocator: Allocator, message: OutgoingMessage): number {
  const { to = 'everyone', type = 0, data = '', object = 0n, channel = 0, unreliable = false } = message;
  const body = convertToBytes('message.data', data);
  return allocateStructs(allocator, messageStruct, [
    {
      to: to === 'master' || to === 'everyone' ? RECIPIENTS[to] : checkInteger('message.to', to, 0, UINT32_MAX),
      type: checkInteger('message.type', type, 0, UINT16_MAX),
      data: allocator.copyBytes(body),
      size: body.length,
      channel: checkInteger('message.channel', channel, 0, MAX_CHANNEL),
      object,
      unreliable,
    },
  ]);
}
