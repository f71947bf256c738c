// One slot's input in one tick.
import { BUTTON_COUNT, inputStruct, KEY_COUNT, KEY_SET_BYTES } from './abi.js';
import type { Field } from './layout.js';
import { Snapshot } from './snapshot.js';
import { checkInteger, getMemory } from './wasm.js';

export interface Input<Vars = unknown> {
  /** Since the previous tick. */
  readonly changed: boolean;
  readonly inWindow: boolean;
  /** In the tick of a click, the position of the click. */
  readonly mouseX: number;
  readonly mouseY: number;
  readonly motionX: number;
  readonly motionY: number;
  readonly wheelX: number;
  readonly wheelY: number;
  readonly axes: readonly number[];
  /** The variables of `options.input`. */
  readonly vars: Readonly<Vars>;
  isHeld(key: number): boolean;
  wasPressed(key: number): boolean;
  wasReleased(key: number): boolean;
}

/** The key code of a mouse button. */
export function getButtonKey(button: number): number {
  return KEY_COUNT + checkInteger('button', button, 0, BUTTON_COUNT - 1);
}

const inputCodec = inputStruct.createCodec();
const VARS_OFFSET_BYTES = inputStruct.members?.find(({ name }) => name === 'vars')?.offset ?? 0;

function decodeInput<Vars>(address: number, varsStruct: Field<Vars>): Input<Vars> {
  const input = inputCodec.read(getMemory(), address);
  const { changed, inWindow, mouseX, mouseY, motionX, motionY, wheelX, wheelY, vars } = input;
  const keySets = input.keySets.slice();
  const testKey = (setIndex: number, key: number): boolean =>
    key >= 0 &&
    key < KEY_COUNT + BUTTON_COUNT &&
    (((keySets[setIndex * KEY_SET_BYTES + (key >> 3)] ?? 0) >> (key & 7)) & 1) === 1;
  return {
    changed,
    inWindow,
    mouseX,
    mouseY,
    motionX,
    motionY,
    wheelX,
    wheelY,
    axes: [...input.axes],
    // An input that was never set has no variables.
    vars: varsStruct.createCodec().read(vars ? getMemory() : new DataView(new ArrayBuffer(varsStruct.size)), vars),
    isHeld: (key) => testKey(0, key),
    wasPressed: (key) => testKey(1, key),
    wasReleased: (key) => testKey(2, key),
  };
}

export type InputReader<Vars> = (address: number) => Input<Vars>;

/** The reader returns a copy, which stays valid after the tick. It decodes only an input that has changed. */
export function createInputReader<Vars>(varsStruct: Field<Vars>): InputReader<Vars> {
  const entries = new Map<number, { fields: Snapshot; vars: Snapshot; input?: Input<Vars> }>();
  return (address) => {
    let entry = entries.get(address);
    if (!entry)
      entries.set(address, (entry = { fields: new Snapshot(inputStruct.size), vars: new Snapshot(varsStruct.size) }));
    const memory = getMemory(),
      varsAddress = memory.getUint32(address + VARS_OFFSET_BYTES, true);
    const haveVarsChanged = varsAddress !== 0 && entry.vars.update(memory, varsAddress);
    if (entry.fields.update(memory, address) || haveVarsChanged || !entry.input)
      entry.input = decodeInput(address, varsStruct);
    return entry.input;
  };
}
