// Forwards a page's keyboard, pointer and gamepad to a room's input.
import { AXIS_COUNT, BUTTON_COUNT } from './abi.js';
import { getButtonKey } from './input.js';
import type { Room } from './room.js';

type InputTarget = Pick<Room, 'setKey' | 'setMouse' | 'addMotion' | 'addWheel' | 'setAxis' | 'on'>;
/** Ends a binding, and releases its keys. The room's 'closed' event does so too. */
export type Unbind = () => void;

const AXIS_MAX = 32767;
const STICK_DEAD_ZONE = 0.2;

/** Several physical keys may share a key code, which is held while any of them is. */
class Binding {
  readonly #room: InputTarget;
  readonly #controller = new AbortController();
  readonly #heldKeys = new Map<string | number, number>();
  readonly #unsubscribe: () => void;
  readonly options = { signal: this.#controller.signal };

  constructor(room: InputTarget) {
    this.#room = room;
    this.#unsubscribe = room.on('closed', this.unbind);
    // A page that loses the focus gets no further keyup events.
    addEventListener('blur', () => this.#releaseKeys(), this.options);
  }

  setKey(source: string | number, key: number, isDown: boolean): void {
    if (isDown === this.#heldKeys.has(source)) return;
    if (isDown) this.#heldKeys.set(source, key);
    else this.#heldKeys.delete(source);
    this.#room.setKey(key, [...this.#heldKeys.values()].includes(key));
  }

  #releaseKeys(): void {
    for (const [source, key] of this.#heldKeys) this.setKey(source, key, false);
  }

  readonly unbind: Unbind = () => {
    this.#releaseKeys();
    this.#controller.abort();
    this.#unsubscribe();
  };
}

function isTyping({ target }: KeyboardEvent): boolean {
  return target instanceof HTMLElement && (target.isContentEditable || target.matches('input, textarea, select'));
}

/** `keys` maps each KeyboardEvent.code to a key code of the game, as in `{ KeyW: UP, ArrowUp: UP }`. */
export function bindKeyboard(room: InputTarget, keys: Readonly<Record<string, number>>): Unbind {
  const binding = new Binding(room);
  const handleKey = (event: KeyboardEvent): void => {
    const key = keys[event.code],
      isDown = event.type === 'keydown';
    if (key === undefined || (isDown && (isTyping(event) || event.metaKey))) return;
    if (!event.ctrlKey) event.preventDefault();
    binding.setKey(event.code, key, isDown);
  };
  addEventListener('keydown', handleKey, binding.options);
  addEventListener('keyup', handleKey, binding.options);
  return binding.unbind;
}

/** Sends the position in the canvas's own pixels, motion, the wheel and getButtonKey(0) and up. */
export function bindPointer(room: InputTarget, canvas: HTMLCanvasElement): Unbind {
  const binding = new Binding(room);
  const handlePointer = (event: PointerEvent): void => {
    if (!event.isPrimary) return;
    if (event.type === 'pointerdown' && !document.pointerLockElement) canvas.setPointerCapture(event.pointerId);
    const x = (event.offsetX * canvas.width) / canvas.clientWidth;
    const y = (event.offsetY * canvas.height) / canvas.clientHeight;
    room.setMouse(x, y, event.type !== 'pointerleave');
    room.addMotion(event.movementX, event.movementY);
    for (let button = 0; button < BUTTON_COUNT; button++)
      binding.setKey(button, getButtonKey(button), ((event.buttons >> button) & 1) === 1);
  };
  for (const type of ['pointermove', 'pointerdown', 'pointerup', 'pointercancel', 'pointerleave'] as const)
    canvas.addEventListener(type, handlePointer, binding.options);
  canvas.addEventListener('wheel', (event) => room.addWheel(Math.sign(event.deltaX), -Math.sign(event.deltaY)), {
    ...binding.options,
    passive: true,
  });
  return binding.unbind;
}

/** Sends the first gamepad's axes in each tick. `keys` maps button indexes to key codes. */
export function bindGamepad(room: InputTarget, keys: Readonly<Record<number, number>>): Unbind {
  const binding = new Binding(room);
  const sendGamepad = (gamepad?: Gamepad | null): void => {
    for (let axis = 0; axis < AXIS_COUNT; axis++) {
      const value = gamepad?.axes[axis] ?? 0;
      room.setAxis(axis, Math.abs(value) > STICK_DEAD_ZONE ? value * AXIS_MAX : 0);
    }
    for (const [button, key] of Object.entries(keys))
      binding.setKey(button, key, gamepad?.buttons[Number(button)]?.pressed ?? false);
  };
  // Without the focus, a browser may keep reporting the last state.
  const unsubscribe = room.on('tick', () =>
    sendGamepad(document.hasFocus() ? navigator.getGamepads().find(Boolean) : undefined),
  );
  return () => {
    unsubscribe();
    sendGamepad();
    binding.unbind();
  };
}
