// Loads libbaton's WebAssembly module, and reads and allocates its memory.
import createModule from 'libbaton';

/** The functions of baton.h that take and return only 32-bit integers and pointers. */
type FunctionName =
  | 'host'
  | 'join'
  | 'join_or_host'
  | 'error'
  | 'leave'
  | 'close'
  | 'poll'
  | 'tick'
  | 'run_step'
  | 'flush'
  | 'is_master'
  | 'slots'
  | 'player'
  | 'common'
  | 'get_private_player'
  | 'view_player'
  | 'view_common'
  | 'rewind_player'
  | 'rewind_common'
  | 'state_tick'
  | 'clock'
  | 'set_key'
  | 'set_mouse'
  | 'add_motion'
  | 'add_wheel'
  | 'set_axis'
  | 'set_vars'
  | 'input_of'
  | 'slot_of'
  | 'status_of'
  | 'invite'
  | 'ticket'
  | 'start'
  | 'return_to_lobby'
  | 'set_alive'
  | 'set_virtual'
  | 'set_locked'
  | 'kick'
  | 'ban'
  | 'hand_over'
  | 'pause'
  | 'end'
  | 'set_room_property'
  | 'set_player_property'
  | 'get_room_property'
  | 'get_player_property'
  | 'get_account'
  | 'send'
  | 'request'
  | 'reply'
  | 'search_start'
  | 'search_poll'
  | 'search_close'
  | 'simulate'
  | 'result_name'
  | 'result_text';

interface Module extends Record<`_baton_${FunctionName}`, (...parameters: number[]) => number> {
  readonly HEAPU8: Uint8Array;
  _malloc(size: number): number;
  _free(address: number): void;
  _baton_new_object(handle: number): bigint;
  _bt_get_occupied_slots(handle: number): number;
  _bt_get_predict_callback(): number;
  _bt_get_log_callback(): number;
  /** By handle. Each calls batonRunFrame, and then sets the timer for the next frame. */
  readonly batonCallbacks: ReadonlyMap<number, (cause?: 'animation') => void>;
  batonRunFrame(handle: number): void;
  batonRunStep(step: number): void;
  batonLogLine(line: number, user: number): void;
}

/** Valid once loadWasm has resolved. */
export let wasm: Module;
let loading: Promise<void> | undefined;

export function loadWasm(): Promise<void> {
  loading ??= createModule().then(
    (module) => {
      wasm = module as Module;
    },
    (cause: unknown) => {
      loading = undefined;
      throw new BatonError('system_error', `baton.wasm could not be loaded: ${String(cause)}`);
    },
  );
  return loading;
}

/** A failed call, or the reason why a connection attempt ended. */
export class BatonError extends Error {
  override readonly name = 'BatonError';
  /** The name of a baton_result, such as "room_full". */
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

export function getResultName(result: number): string {
  return readText(wasm._baton_result_name(result));
}

export function makeError(result: number, message?: string): BatonError {
  return new BatonError(getResultName(result), message ?? readText(wasm._baton_result_text(result)));
}

export function checkResult(result: number): void {
  if (result !== 0) throw makeError(result);
}

export function rejectArgument(name: string, value: unknown, expected: string): never {
  const text = typeof value === 'string' ? JSON.stringify(value) : String(value);
  throw new BatonError('bad_argument', `${name} is ${text}, but must be ${expected}.`);
}

export function checkInteger(name: string, value: number, min: number, max: number): number {
  if (Number.isInteger(value) && value >= min && value <= max) return value;
  return rejectArgument(name, value, `an integer from ${min} to ${max}`);
}

let cachedHeap: Uint8Array | undefined, cachedView: DataView;

/** The view is valid until the next call of a wasm function, which may grow the memory. */
export function getMemory(): DataView {
  if (cachedHeap !== wasm.HEAPU8) cachedView = new DataView((cachedHeap = wasm.HEAPU8).buffer);
  return cachedView;
}

export const encoder = new TextEncoder();
export const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

export function readText(address: number): string {
  return decoder.decode(wasm.HEAPU8.subarray(address, wasm.HEAPU8.indexOf(0, address)));
}

export function readOptionalText(address: number): string | undefined {
  return address === 0 ? undefined : readText(address);
}

export function readBytes(address: number, size: number): Uint8Array {
  return wasm.HEAPU8.slice(address, address + size);
}

/** The temporary arguments of one call. */
export class Allocator {
  readonly #blocks: { address: number; size: number }[] = [];

  /** Runs `call`, and then wipes and frees what it has allocated. */
  static run<T>(call: (allocator: Allocator) => T): T {
    const allocator = new Allocator();
    try {
      return call(allocator);
    } finally {
      for (const { address, size } of allocator.#blocks) {
        wasm.HEAPU8.fill(0, address, address + size);
        wasm._free(address);
      }
    }
  }

  /** Returns zeroed memory. */
  allocate(size: number): number {
    const address = wasm._malloc(size);
    if (address === 0) throw new BatonError('no_memory', `Cannot allocate ${size} bytes.`);
    this.#blocks.push({ address, size });
    wasm.HEAPU8.fill(0, address, address + size);
    return address;
  }

  /** Appends a zero byte. */
  copyBytes(bytes: Uint8Array): number {
    const address = this.allocate(bytes.length + 1);
    wasm.HEAPU8.set(bytes, address);
    return address;
  }

  /** Returns NULL for undefined. */
  copyText(name: string, text: unknown): number {
    if (text === undefined) return 0;
    if (typeof text === 'string' && !text.includes('\0')) return this.copyBytes(encoder.encode(text));
    throw new BatonError('bad_argument', `${name} must be a string without U+0000.`);
  }
}

export function convertToBytes(name: string, data: unknown): Uint8Array {
  if (typeof data === 'string') return encoder.encode(data);
  return data instanceof Uint8Array ? data : rejectArgument(name, data, 'a string or a Uint8Array');
}
