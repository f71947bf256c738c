// Typed layouts: each describes a C struct, and copies it to and from a plain object.
import { NumberType, readNumber, writeNumber } from './number.js';
import { checkInteger, decoder, encoder, rejectArgument } from './wasm.js';

/** A codec for a struct, an array or bytes owns one object, which every read updates and returns. */
export interface Codec<T> {
  read(memory: DataView, address: number): T;
  write(memory: DataView, address: number, value: T): void;
}

export interface Member {
  readonly name: string;
  readonly offset: number;
  readonly field: Field<unknown>;
}

/** The type of one variable. */
export interface Field<T> {
  /** As baton_var.type, with its flags. */
  readonly type: number;
  readonly size: number;
  readonly alignment: number;
  /** Only for a variable whose value is a `number`. */
  readonly numberType?: NumberType;
  /** Only for an array. */
  readonly element?: Field<unknown>;
  /** Only for a struct, or an array of structs. */
  readonly members?: readonly Member[];
  createCodec(): Codec<T>;
}

/** The variables of a struct. Their names, order and types must equal those of a C member. */
export interface Layout {
  readonly [name: string]: Field<unknown> | Layout;
}

/** The plain value that a field or layout describes. */
export type Value<L> = L extends Field<infer T> ? T : { -readonly [Name in keyof L]: Value<L[Name]> };

/** A value that the library reuses and updates only where it has changed, so the game must not modify it. */
export type DeepReadonly<T> = T extends Uint8Array
  ? Readonly<Uint8Array>
  : T extends object
    ? { readonly [Key in keyof T]: DeepReadonly<T[Key]> }
    : T;

// The constants of baton.h.
const U64 = 7,
  I64 = 8,
  BOOL = 11,
  TEXT = 12,
  BYTES = 13,
  NESTED = 14;
const LINEAR = 0x100,
  ANGLE = 0x200,
  DEGREES = 0x400,
  JUMP = 0x800,
  PRECISION = 0x1000;
const MAX_PRECISION_BITS = 63;
const MAX_STATE_BYTES = 16384;

function defineScalar<T>(type: number, size: number, read: Codec<T>['read'], write: Codec<T>['write']): Field<T> {
  const codec = { read, write };
  return { type, size, alignment: size, createCodec: () => codec };
}

function defineNumber(numberType: NumberType, size: number): Field<number> {
  const field = defineScalar(
    numberType,
    size,
    (memory, address) => readNumber(memory, address, numberType),
    (memory, address, value) => writeNumber(memory, address, numberType, value),
  );
  return { ...field, numberType };
}

export const u8 = defineNumber(NumberType.U8, 1);
export const i8 = defineNumber(NumberType.I8, 1);
export const u16 = defineNumber(NumberType.U16, 2);
export const i16 = defineNumber(NumberType.I16, 2);
export const u32 = defineNumber(NumberType.U32, 4);
export const i32 = defineNumber(NumberType.I32, 4);
export const f32 = defineNumber(NumberType.F32, 4);
export const f64 = defineNumber(NumberType.F64, 8);
export const u64 = defineScalar(
  U64,
  8,
  (m, at) => m.getBigUint64(at, true),
  (m, at, x) => m.setBigUint64(at, x, true),
);
export const i64 = defineScalar(
  I64,
  8,
  (m, at) => m.getBigInt64(at, true),
  (m, at, x) => m.setBigInt64(at, x, true),
);
export const bool = defineScalar(
  BOOL,
  1,
  (m, at) => m.getUint8(at) !== 0,
  (m, at, x) => m.setUint8(at, x ? 1 : 0),
);

/** `char[size]`. A longer string is truncated to whole characters in size - 1 bytes of UTF-8. */
export function text(size: number): Field<string> {
  checkInteger('The size of text', size, 2, MAX_STATE_BYTES);
  const createCodec = (): Codec<string> => {
    // Text rarely changes, and converting it is slow.
    let cachedBytes = new Uint8Array(size),
      cachedText = '';
    const isCached = (memory: DataView, address: number): boolean => {
      for (let index = 0; index < size; index++)
        if (cachedBytes[index] !== memory.getUint8(address + index)) return false;
      return true;
    };
    return {
      read(memory, address) {
        if (isCached(memory, address)) return cachedText;
        cachedBytes = new Uint8Array(memory.buffer, address, size).slice();
        return (cachedText = decoder.decode(cachedBytes.subarray(0, cachedBytes.indexOf(0))));
      },
      write(memory, address, value) {
        if (value === cachedText && isCached(memory, address)) return;
        encoder.encodeInto(value, new Uint8Array(memory.buffer, address, size).fill(0).subarray(0, -1));
      },
    };
  };
  return { type: TEXT, size, alignment: 1, createCodec };
}

/** `size` opaque bytes. */
export function bytes(size: number): Field<Uint8Array> {
  checkInteger('The size of bytes', size, 1, MAX_STATE_BYTES);
  const createCodec = (): Codec<Uint8Array> => {
    const copy = new Uint8Array(size);
    return {
      read(memory, address) {
        copy.set(new Uint8Array(memory.buffer, address, size));
        return copy;
      },
      write: (memory, address, value) => new Uint8Array(memory.buffer, address, size).fill(0).set(value),
    };
  };
  return { type: BYTES, size, alignment: 1, createCodec };
}

/** An array of `length` values or structs. */
export function array<E extends Field<unknown> | Layout>(element: E, length: number): Field<Value<E>[]> {
  const field = convertToField('The element of an array', element);
  checkInteger('The length of an array', length, 1, MAX_STATE_BYTES);
  if (field.element) rejectArgument('The element of an array', 'array', 'a value or a struct');
  const createCodec = (): Codec<Value<E>[]> => {
    const codecs = Array.from({ length }, () => field.createCodec() as Codec<Value<E>>);
    const items: Value<E>[] = [];
    return {
      read(memory, address) {
        let index = 0;
        for (const codec of codecs) items[index] = codec.read(memory, address + index++ * field.size);
        if (items.length > length) items.length = length;
        return items;
      },
      write(memory, address, value) {
        let index = 0;
        for (const codec of codecs) codec.write(memory, address + index * field.size, value[index++] as Value<E>);
      },
    };
  };
  return { ...field, size: field.size * length, element: field, createCodec };
}

function convertToField(name: string, description: unknown): Field<unknown> {
  if (typeof description !== 'object' || description === null || Array.isArray(description))
    return rejectArgument(name, description, 'a type such as f32, or an object of types');
  const isField = 'createCodec' in description && typeof description.createCodec === 'function';
  return isField ? (description as Field<unknown>) : defineStruct(description as Layout);
}

function roundUp(size: number, alignment: number): number {
  return Math.ceil(size / alignment) * alignment;
}

/** Aligns the members as a C compiler does. */
export function defineStruct<L extends Layout>(layout: L): Field<Value<L>> {
  let size = 0,
    alignment = 1;
  const members = Object.entries(layout).map(([name, description]): Member => {
    const field = convertToField(`The variable ${name}`, description);
    const offset = roundUp(size, field.alignment);
    size = offset + field.size;
    alignment = Math.max(alignment, field.alignment);
    return { name, offset, field };
  });
  const createCodec = (): Codec<Record<string, unknown>> => {
    const entries = members.map(({ name, offset, field }) => ({ name, offset, codec: field.createCodec() }));
    const object = Object.fromEntries<unknown>(members.map(({ name }) => [name, undefined]));
    return {
      read(memory, address) {
        for (const { name, offset, codec } of entries) object[name] = codec.read(memory, address + offset);
        return object;
      },
      write(memory, address, value) {
        for (const { name, offset, codec } of entries) codec.write(memory, address + offset, value[name]);
      },
    };
  };
  const struct: Field<unknown> = { type: NESTED, size: roundUp(size, alignment), alignment, members, createCodec };
  return struct as Field<Value<L>>;
}

function addFlags<T>(field: Field<T>, flags: number): Field<T> {
  return { ...field, type: field.type | flags };
}

/** The view interpolates the number. */
export function linear<T>(field: Field<T>): Field<T> {
  return addFlags(field, LINEAR);
}

/** The view interpolates an angle: radians in a float, or an integer whose range is one turn. */
export function angle<T>(field: Field<T>): Field<T> {
  return addFlags(field, ANGLE);
}

/** The view interpolates an angle in degrees. */
export function degrees<T>(field: Field<T>): Field<T> {
  return addFlags(field, DEGREES);
}

/** A change of the variable suppresses interpolation of its struct. */
export function jump<T>(field: Field<T>): Field<T> {
  return addFlags(field, JUMP);
}

/** The float is published rounded to a multiple of 2^-bits, which takes less bandwidth. */
export function precision<T>(field: Field<T>, bits: number): Field<T> {
  return addFlags(field, PRECISION | (checkInteger('bits', bits, 0, MAX_PRECISION_BITS) << 16));
}
