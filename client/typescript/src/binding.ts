// Binds one property or array element to its bytes in wasm memory.
import type { Codec } from './layout.js';
import { readNumber, writeNumber, type NumberType } from './number.js';

export type Container = Record<string | number, unknown>;

export interface FieldBinding {
  readonly address: number;
  /** Assigns the value if it has changed in memory, or if `discardsAssignment` is true. */
  load(memory: DataView, discardsAssignment: boolean): void;
  /** Writes the value if the game has changed it. Returns false if the game has replaced an object. */
  store(memory: DataView): boolean;
}

function isSameNumber(value: unknown, expected: number): boolean {
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-conversion -- `+` lets V8 compare unboxed floats.
  return typeof value === 'number' && Object.is(+value, expected);
}

/** A class of its own, so that the engine does not allocate an object for each number. */
export class NumberBinding implements FieldBinding {
  readonly address: number;
  readonly #container: Container;
  readonly #key: string | number;
  readonly #type: NumberType;
  /** As of the last load or store. */
  #value = NaN;

  constructor(container: Container, key: string | number, address: number, type: NumberType) {
    this.address = address;
    this.#container = container;
    this.#key = key;
    this.#type = type;
  }

  load(memory: DataView, discardsAssignment: boolean): void {
    const value = readNumber(memory, this.address, this.#type);
    if (discardsAssignment || !Object.is(value, this.#value)) this.#container[this.#key] = this.#value = value;
  }

  store(memory: DataView): boolean {
    const value = this.#container[this.#key] as number;
    if (isSameNumber(value, this.#value)) return true;
    writeNumber(memory, this.address, this.#type, value);
    this.#value = readNumber(memory, this.address, this.#type);
    if (!isSameNumber(value, this.#value)) this.#container[this.#key] = this.#value;
    return true;
  }
}

/** A bigint, a boolean, text or bytes. */
export class ValueBinding implements FieldBinding {
  readonly address: number;
  readonly #container: Container;
  readonly #key: string | number;
  readonly #codec: Codec<unknown>;
  /** As of the last load or store. */
  #value: unknown;

  constructor(container: Container, key: string | number, address: number, codec: Codec<unknown>) {
    this.address = address;
    this.#container = container;
    this.#key = key;
    this.#codec = codec;
  }

  load(memory: DataView, discardsAssignment: boolean): void {
    const value = this.#codec.read(memory, this.address);
    if (discardsAssignment || value !== this.#value) this.#container[this.#key] = this.#value = value;
  }

  store(memory: DataView): boolean {
    const value = this.#container[this.#key];
    if (this.#value instanceof Uint8Array) {
      // The game changes bytes without an assignment.
      const bytes = this.#value;
      for (let index = 0; index < bytes.length; index++) memory.setUint8(this.address + index, bytes[index] ?? 0);
      return value === bytes;
    }
    if (value === this.#value) return true;
    this.#codec.write(memory, this.address, value);
    this.load(memory, true);
    return true;
  }
}

/** A nested struct or array, whose object is constant. Its members have their own bindings. */
export class NestedBinding implements FieldBinding {
  readonly address: number;
  readonly #container: Container;
  readonly #key: string | number;
  readonly #value: Container;

  constructor(container: Container, key: string | number, address: number, value: Container) {
    this.address = address;
    this.#container = container;
    this.#key = key;
    this.#value = value;
  }

  load(_: DataView, discardsAssignment: boolean): void {
    if (discardsAssignment) this.#container[this.#key] = this.#value;
  }

  store(): boolean {
    return this.#container[this.#key] === this.#value;
  }
}
