// Runs the game's `move` or `predict` function on a baton_step.
import { stepStruct } from './abi.js';
import { createInputReader, type Input } from './input.js';
import type { DeepReadonly, Field, Value } from './layout.js';
import { Mirror, TrackedObjects } from './mirror.js';
import { checkInteger, getMemory } from './wasm.js';

/** One tick of the game, in the master's simulation or in a prediction. */
export interface Step<Player, Common, Vars> {
  readonly tick: number;
  readonly slotCount: number;
  /** -1 at a dedicated master. */
  readonly localSlot: number;
  /** False in one run of each tick: play sounds only then. */
  readonly isReplay: boolean;
  /** False in a prediction, which must not use the room. */
  readonly isAuthoritative: boolean;
  isOccupied(slot: number): boolean;
  /** Undefined for an empty slot and, in a prediction, for all but localSlot. */
  getInput(slot: number): Input<Vars> | undefined;
  getPlayer(slot: number): Player;
  getCommon(): Common;
}

export type PredictFunction<Player, Common, Vars> = (step: Step<Player, Common, Vars>) => void;
export type MoveFunction<Player, Common, Vars> = (
  player: Player,
  input: Input<Vars>,
  common: DeepReadonly<Common>,
) => void;
export type StepFields = Value<typeof stepStruct>;

export function adaptMove<Player, Common, Vars>(
  move: MoveFunction<Player, Common, Vars>,
): PredictFunction<Player, Common, Vars> {
  return (step) => {
    for (let slot = 0; slot < step.slotCount; slot++) {
      const input = step.getInput(slot);
      if (input) move(step.getPlayer(slot), input, step.getCommon() as DeepReadonly<Common>);
    }
  };
}

const stepCodec = stepStruct.createCodec();

/** The result is valid until the next call. */
export function readStep(address: number): StepFields {
  return stepCodec.read(getMemory(), address);
}

/** The function that it returns converts only the structs that `predict` asks for. */
export function createStepRunner<Player, Common, Vars>(
  structs: { player: Field<Player>; common: Field<Common>; input: Field<Vars> },
  predict: PredictFunction<Player, Common, Vars>,
  isCommonReadOnly: boolean,
): (fields: StepFields) => void {
  // The master's step may rewind, which runs a prediction within it.
  const mirrorsByDepth: { players: Mirror<Player>; common: Mirror<Common>; objects: TrackedObjects }[] = [];
  const readInput = createInputReader(structs.input);
  let depth = 0;
  return (fields) => {
    const { players, common, objects } = (mirrorsByDepth[depth++] ??= {
      players: new Mirror(structs.player),
      common: new Mirror(structs.common),
      objects: new TrackedObjects(),
    });
    const { tick, slotCount, localSlot, isReplay, common: commonAddress } = fields;
    const playerAddresses = [...fields.players],
      inputAddresses = [...fields.inputs],
      occupied = [...fields.occupied];
    try {
      predict({
        tick,
        slotCount,
        localSlot,
        isReplay,
        isAuthoritative: fields.handle !== 0,
        isOccupied: (slot) => occupied[slot] ?? false,
        getInput: (slot) => (inputAddresses[slot] ? readInput(inputAddresses[slot]) : undefined),
        getPlayer: (slot) => players.track(playerAddresses[checkInteger('slot', slot, 0, slotCount - 1)] ?? 0, objects),
        getCommon: () =>
          isCommonReadOnly ? (common.read(commonAddress) as Common) : common.track(commonAddress, objects),
      });
    } catch (error) {
      reportError(error); // An exception must not unwind libbaton's frames.
    }
    objects.store();
    objects.clear();
    depth--;
  };
}
