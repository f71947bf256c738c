// Reads a handle's status and slots.
import { MAX_PLAYERS, slotStruct, statusStruct } from './abi.js';
import type { Codec, Value } from './layout.js';
import { Allocator, getMemory, wasm } from './wasm.js';

/** As baton_slot. */
export type Slot = Omit<Value<typeof slotStruct>, 'reserved'>;
/** As baton_status. */
export type Status = Omit<Value<typeof statusStruct>, 'reserved' | 'localAddress'>;

const slotCodec = slotStruct.createCodec();
const statusCodec = statusStruct.createCodec();

/** Calls a function that returns a struct of `size` bytes. The result omits the padding. */
function receiveStruct<T extends object>(codec: Codec<T>, size: number, call: (address: number) => void): T {
  return Allocator.run((allocator) => {
    const address = allocator.allocate(size);
    call(address);
    const entries = Object.entries(codec.read(getMemory(), address));
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as T;
  });
}

export function readStatus(handle: number): Status {
  return receiveStruct(statusCodec, statusStruct.size, (address) => wasm._baton_status_of(address, handle));
}

export function readSlot(handle: number, slot: number): Slot {
  return receiveStruct(slotCodec, slotStruct.size, (address) => wasm._baton_slot_of(address, handle, slot));
}

export function listOccupiedSlots(handle: number): number[] {
  const mask = wasm._bt_get_occupied_slots(handle),
    slots: number[] = [];
  for (let slot = 0; slot < MAX_PLAYERS; slot++) if ((mask >> slot) & 1) slots.push(slot);
  return slots;
}
