// The variables whose value is a `number`, in wasm memory.

/** The constants of baton.h. */
export const enum NumberType {
  U8 = 1,
  I8 = 2,
  U16 = 3,
  I16 = 4,
  U32 = 5,
  I32 = 6,
  F32 = 9,
  F64 = 10,
}

export function readNumber(memory: DataView, address: number, type: NumberType): number {
  switch (type) {
    case NumberType.U8:
      return memory.getUint8(address);
    case NumberType.I8:
      return memory.getInt8(address);
    case NumberType.U16:
      return memory.getUint16(address, true);
    case NumberType.I16:
      return memory.getInt16(address, true);
    case NumberType.U32:
      return memory.getUint32(address, true);
    case NumberType.I32:
      return memory.getInt32(address, true);
    case NumberType.F32:
      return memory.getFloat32(address, true);
    case NumberType.F64:
      return memory.getFloat64(address, true);
  }
}

/** An integer wraps, so its sign does not matter. */
export function writeNumber(memory: DataView, address: number, type: NumberType, value: number): void {
  switch (type) {
    case NumberType.U8:
    case NumberType.I8:
      memory.setUint8(address, value);
      break;
    case NumberType.U16:
    case NumberType.I16:
      memory.setUint16(address, value, true);
      break;
    case NumberType.U32:
    case NumberType.I32:
      memory.setUint32(address, value, true);
      break;
    case NumberType.F32:
      memory.setFloat32(address, value, true);
      break;
    case NumberType.F64:
      memory.setFloat64(address, value, true);
      break;
  }
}
