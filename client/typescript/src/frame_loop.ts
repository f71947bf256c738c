// Owns a libbaton handle, and runs its frames: poll, tick and flush.
import { eventStruct } from './abi.js';
import { readEvent, type EventType, type RoomEvent } from './events.js';
import type { TrackedObjects } from './mirror.js';
import { readStep, type StepFields } from './step.js';
import { Allocator, getMemory, makeError, readText, wasm } from './wasm.js';

export type OpenFunction = '_baton_host' | '_baton_join' | '_baton_join_or_host';
export type FrameEventType = 'tick' | 'draw';

export interface GameCallbacks {
  readonly log: ((line: string) => void) | undefined;
  readonly runStep: ((fields: StepFields) => void) | undefined;
  readonly stateObjects: TrackedObjects;
  /** `result` is the number of event.reason. */
  handleEvent(event: RoomEvent, result: number): void;
}

type Listener = (event: RoomEvent) => void;

/** By baton_options.user. */
const loops = new Map<number, FrameLoop>();
let lastUserId = 0;
/** Allocated once, for all loops. */
let eventAddress = 0;

/** An exception of the game must not end the frame, or unwind libbaton's stack. */
function callGame<T>(callback: ((argument: T) => void) | undefined, argument: T): void {
  try {
    callback?.(argument);
  } catch (error) {
    reportError(error);
  }
}

export class FrameLoop {
  /** 0 once closed. libbaton's functions accept that. */
  handle = 0;
  readonly #userId = ++lastUserId;
  readonly #game: GameCallbacks;
  readonly #listeners = new Map<EventType | FrameEventType, readonly Listener[]>();
  /** 'suspended' lets the caller of `join` add its listeners before the next event. */
  #state: 'idle' | 'running' | 'suspended' = 'idle';
  #isMaster = false;
  #isFrameRequested = false;
  #isAnimationFrameRequested = false;
  #isViewCurrent = false;

  constructor(game: GameCallbacks) {
    this.#game = game;
  }

  open(openFunction: OpenFunction, allocateOptions: (allocator: Allocator, user: number) => number): void {
    wasm.batonRunFrame = (handle) => {
      for (const loop of loops.values()) if (loop.handle === handle) loop.#runFrame();
    };
    wasm.batonRunStep = (address) => {
      const fields = readStep(address),
        loop = loops.get(fields.user);
      if (loop) loop.#game.runStep?.(fields);
    };
    wasm.batonLogLine = (line, user) => {
      const loop = loops.get(user);
      if (loop) callGame(loop.#game.log, readText(line));
    };
    Allocator.run((allocator) => {
      const options = allocateOptions(allocator, this.#userId),
        handleAddress = allocator.allocate(4);
      loops.set(this.#userId, this);
      const result = wasm[openFunction](options, handleAddress);
      this.handle = getMemory().getUint32(handleAddress, true);
      if (result === 0) return;
      const error = makeError(result, readText(wasm._baton_error(this.handle)));
      this.#close();
      throw error;
    });
  }

  #close(): void {
    loops.delete(this.#userId);
    wasm._baton_close(this.handle);
    this.handle = 0;
  }

  addListener(type: EventType | FrameEventType, listener: Listener): () => void {
    const entry: Listener = (event) => listener(event); // One function may be added twice.
    const getListeners = (): readonly Listener[] => this.#listeners.get(type) ?? [];
    this.#listeners.set(type, [...getListeners(), entry]);
    this.#requestAnimationFrame();
    return () =>
      this.#listeners.set(
        type,
        getListeners().filter((other) => other !== entry),
      );
  }

  #emit(type: EventType | FrameEventType, event?: RoomEvent): void {
    for (const listener of this.#listeners.get(type) ?? []) callGame(listener, event as RoomEvent);
  }

  /** Sends new input, messages and commands when the current task ends. */
  requestFrame(): void {
    if (this.#state !== 'idle' || this.#isFrameRequested) return;
    this.#isFrameRequested = true;
    queueMicrotask(() => {
      this.#storeIfFrameRequested();
      this.#isFrameRequested = false;
      wasm.batonCallbacks.get(this.handle)?.();
    });
  }

  /** A command such as `end` publishes the assignments that precede it, at the next flush. */
  #storeIfFrameRequested(): void {
    if (this.#isFrameRequested) this.#storeState();
  }

  #requestAnimationFrame(): void {
    if (this.#isAnimationFrameRequested || this.handle === 0 || !this.#listeners.get('draw')?.length) return;
    this.#isAnimationFrameRequested = true;
    requestAnimationFrame(this.#drawFrame);
  }

  readonly #drawFrame = (): void => {
    this.#isAnimationFrameRequested = false;
    this.#runAnimationFrame();
    if (this.handle === 0) return;
    this.#emit('draw');
    this.#requestAnimationFrame();
  };

  /** With a 'draw' listener the frame runs already, and a second one would misstate the display's interval. */
  runGameFrame(): void {
    if (this.#state !== 'running' && !this.#listeners.get('draw')?.length) this.#runAnimationFrame();
  }

  #runAnimationFrame(): void {
    this.#storeIfFrameRequested();
    wasm.batonCallbacks.get(this.handle)?.('animation');
    this.#isViewCurrent = true;
  }

  /** libbaton computes the view once per flush, but a display may refresh more often than frames run. */
  refreshView(): void {
    if (this.#state !== 'idle' || this.#isViewCurrent) return;
    this.#isViewCurrent = true;
    this.#storeIfFrameRequested();
    wasm._baton_flush(this.handle);
    queueMicrotask(() => (this.#isViewCurrent = false));
  }

  /** A master keeps the assignments that it has not yet stored. A change of role discards them. */
  #loadState(): void {
    const wasMaster = this.#isMaster;
    this.#isMaster = wasm._baton_is_master(this.handle) !== 0;
    if (wasMaster && this.#isMaster) this.#game.stateObjects.loadChanges();
    else this.#game.stateObjects.load(wasMaster !== this.#isMaster);
  }

  #storeState(): void {
    if (wasm._baton_is_master(this.handle)) this.#game.stateObjects.store();
  }

  /** Returns false if the frame must end. */
  #pollEvents(): boolean {
    eventAddress ||= wasm._malloc(eventStruct.size);
    for (;;) {
      const hasEvent = wasm._baton_poll(this.handle, eventAddress);
      this.#loadState();
      if (!hasEvent) return true;
      const { event, result } = readEvent(eventAddress);
      this.#game.handleEvent(event, result);
      if (event.type === 'closed') this.#close();
      this.#emit(event.type, event);
      this.#storeState();
      if (event.type === 'closed' || event.type === 'connected') return false;
    }
  }

  #runTicks(): void {
    while (wasm._baton_tick(this.handle)) {
      if (this.#game.runStep && wasm._baton_is_master(this.handle)) {
        this.#storeState();
        wasm._baton_run_step(this.handle);
      }
      this.#loadState();
      this.#emit('tick');
      this.#storeState();
    }
  }

  #runFrame(): void {
    if (this.#state !== 'idle') return;
    this.#state = 'running';
    this.#isViewCurrent = false;
    if (this.#pollEvents()) {
      this.#runTicks();
      wasm._baton_flush(this.handle);
      this.#state = 'idle';
      return;
    }
    // Unlike a timer, a message is not throttled in a hidden tab.
    this.#state = 'suspended';
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => {
      port1.close();
      this.#state = 'idle';
      this.requestFrame();
    };
    port2.postMessage(undefined);
  }
}
