// Detects changes to wasm memory, which is much faster than decoding it.

/** A copy of `size` bytes, initially zero. */
export class Snapshot {
  readonly #words: Int32Array;
  /** Excludes the bytes that follow a size that is not a multiple of 4. */
  readonly #lastWordMask: number;

  constructor(size: number) {
    this.#words = new Int32Array(Math.ceil(size / 4));
    this.#lastWordMask = (-1 >>> (8 * (4 * this.#words.length - size))) | 0;
  }

  /** Copies the first changed 32-bit word from `startIndex` on. Returns its index, or -1 if there is none. */
  updateNextWord(memory: DataView, address: number, startIndex: number): number {
    const words = this.#words,
      lastIndex = words.length - 1;
    for (let index = startIndex; index <= lastIndex; index++) {
      const word = memory.getInt32(address + 4 * index, true) & (index < lastIndex ? -1 : this.#lastWordMask);
      if (word === words[index]) continue;
      words[index] = word;
      return index;
    }
    return -1;
  }

  /** Copies the bytes at `address`. Returns true if they differ from the previous copy. */
  update(memory: DataView, address: number): boolean {
    let index = this.updateNextWord(memory, address, 0);
    if (index < 0) return false;
    while (index >= 0) index = this.updateNextWord(memory, address, index + 1);
    return true;
  }
}
