// Keeps plain objects equal to structs in wasm memory.
import { NestedBinding, NumberBinding, ValueBinding, type FieldBinding, type Container } from './binding.js';
import type { Codec, DeepReadonly, Field } from './layout.js';
import { Snapshot } from './snapshot.js';
import { getMemory } from './wasm.js';

/** One struct and its object. A flat list of bindings makes each conversion a single loop. */
class Entry<T> {
  readonly value: T;
  isTracked = false;
  readonly #struct: Field<T>;
  readonly #address: number;
  readonly #snapshot: Snapshot;
  /** In the order of their addresses. */
  readonly #bindings: FieldBinding[] = [];
  /** For each 32-bit word of the struct, the index of the first binding that may overlap it. */
  readonly #bindingIndexes: number[] = [];
  /** The game can lengthen an array without an assignment to a binding. */
  readonly #arrays: { items: unknown[]; length: number }[] = [];
  #codec: Codec<T> | undefined;

  constructor(struct: Field<T>, address: number) {
    this.#struct = struct;
    this.#address = address;
    this.#snapshot = new Snapshot(struct.size);
    this.value = createContainer(struct) as T;
    this.#bindMembers(this.value as Container, struct, address);
    this.load(true);
  }

  #bindMembers(container: Container, { members = [], element, size }: Field<unknown>, address: number): void {
    if (!element) {
      for (const { name, offset, field } of members) this.#bindField(container, name, field, address + offset);
      return;
    }
    const length = size / element.size;
    for (let index = 0; index < length; index++)
      this.#bindField(container, index, element, address + index * element.size);
    this.#arrays.push({ items: container as unknown as unknown[], length });
  }

  #bindField(container: Container, key: string | number, field: Field<unknown>, address: number): void {
    if (field.members ?? field.element) {
      const value = createContainer(field);
      this.#bindings.push(new NestedBinding(container, key, address, value));
      this.#bindMembers(value, field, address);
      return;
    }
    while (this.#address + 4 * this.#bindingIndexes.length < address + field.size)
      this.#bindingIndexes.push(this.#bindings.length);
    this.#bindings.push(
      field.numberType
        ? new NumberBinding(container, key, address, field.numberType)
        : new ValueBinding(container, key, address, field.createCodec()),
    );
  }

  #truncateArrays(): void {
    for (const { items, length } of this.#arrays) if (items.length > length) items.length = length;
  }

  /** Assigns only the values that have changed in the struct. */
  loadChanges(): void {
    const memory = getMemory();
    let wordIndex = -1,
      bindingIndex = 0;
    while ((wordIndex = this.#snapshot.updateNextWord(memory, this.#address, wordIndex + 1)) >= 0) {
      // A value of several words is read once.
      const startIndex = Math.max(bindingIndex, this.#bindingIndexes[wordIndex] ?? this.#bindings.length);
      bindingIndex = this.#loadBindings(memory, startIndex, this.#address + 4 * (wordIndex + 1));
    }
  }

  /** Returns the index of the first binding at or after `endAddress`. */
  #loadBindings(memory: DataView, startIndex: number, endAddress: number): number {
    for (let index = startIndex; ; index++) {
      const binding = this.#bindings[index];
      if (!binding || binding.address >= endAddress) return index;
      binding.load(memory, false);
    }
  }

  load(discardsAssignments: boolean): void {
    const memory = getMemory();
    if (!this.#snapshot.update(memory, this.#address) && !discardsAssignments) return;
    for (const binding of this.#bindings) binding.load(memory, true);
    this.#truncateArrays();
  }

  /** Returns false if the game has replaced a nested object, perhaps with another of the same tree. */
  #storeChanges(): boolean {
    const memory = getMemory();
    for (const binding of this.#bindings) if (!binding.store(memory)) return false;
    this.#truncateArrays();
    this.#snapshot.update(memory, this.#address);
    return true;
  }

  /** Returns true if the object equals the struct, with its numbers wrapped and rounded as in C. If not, load it. */
  tryStore(): boolean {
    try {
      if (this.#storeChanges()) return true;
      (this.#codec ??= this.#struct.createCodec()).write(getMemory(), this.#address, this.value);
    } catch (error) {
      reportError(error); // The game assigned a value of the wrong type. The frame must continue.
    }
    return false;
  }
}

/** A property that starts as undefined is never stored as an unboxed float, which each read by key would box. */
function createContainer({ members = [], element }: Field<unknown>): Container {
  return element ? ([] as unknown as Container) : Object.fromEntries(members.map(({ name }) => [name, undefined]));
}

/** The objects that are loaded and stored together. */
export class TrackedObjects {
  readonly #entries: Entry<unknown>[] = [];

  add(entry: Entry<unknown>): void {
    if (entry.isTracked) return;
    entry.isTracked = true;
    entry.loadChanges();
    this.#entries.push(entry);
  }

  /** Updates the objects whose structs have changed or, with `discardsAssignments`, all of them. */
  load(discardsAssignments: boolean): void {
    for (const entry of this.#entries) entry.load(discardsAssignments);
  }

  /** Keeps the assignments to values that have not changed in the structs. */
  loadChanges(): void {
    for (const entry of this.#entries) entry.loadChanges();
  }

  /** Loading overwrites nested objects, which the game may have moved to another struct. So it comes last. */
  store(): void {
    const staleEntries: Entry<unknown>[] = [];
    for (const entry of this.#entries) if (!entry.tryStore()) staleEntries.push(entry);
    for (const entry of staleEntries) entry.load(true);
  }

  clear(): void {
    for (const entry of this.#entries.splice(0)) entry.isTracked = false;
  }
}

/** The objects of one layout, by address. An address always yields the same object. */
export class Mirror<T> {
  readonly #struct: Field<T>;
  readonly #entries = new Map<number, Entry<T>>();

  constructor(struct: Field<T>) {
    this.#struct = struct;
  }

  #getEntry(address: number): Entry<T> {
    let entry = this.#entries.get(address);
    if (!entry) this.#entries.set(address, (entry = new Entry(this.#struct, address)));
    return entry;
  }

  /** Updates the object once, without tracking it. */
  read(address: number): DeepReadonly<T> {
    const entry = this.#getEntry(address);
    entry.loadChanges();
    return entry.value as DeepReadonly<T>;
  }

  /** Returns the object, which `trackedObjects` loads and stores from now on. */
  track(address: number, trackedObjects: TrackedObjects): T {
    const entry = this.#getEntry(address);
    trackedObjects.add(entry);
    return entry.value;
  }
}
