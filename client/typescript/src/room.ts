// A member's view of its room: the TypeScript form of baton.h's functions.
import { AXIS_COUNT, BUTTON_COUNT, KEY_COUNT, MAX_PLAYERS, SELF_SLOT, allocateStructs, readStruct } from './abi.js';
import { allocateMessage, type EventType, type OutgoingMessage, type RoomEvent } from './events.js';
import { FrameLoop, type FrameEventType, type OpenFunction } from './frame_loop.js';
import { createInputReader, type Input, type InputReader } from './input.js';
import type { DeepReadonly, Field, Layout, Value } from './layout.js';
import { Mirror, TrackedObjects } from './mirror.js';
import { allocateOptions, defineBlock, type Options } from './options.js';
import { listOccupiedSlots, readSlot, readStatus, type Slot, type Status } from './status.js';
import { adaptMove, createStepRunner } from './step.js';
import {
  Allocator,
  BatonError,
  checkInteger,
  checkResult,
  getMemory,
  loadWasm,
  makeError,
  readOptionalText,
  readText,
  wasm,
} from './wasm.js';

interface Waiter {
  resolve(event: RoomEvent): void;
  reject(error: BatonError): void;
}

/** What remains readable after the handle is freed. */
interface FinalState {
  readonly event: RoomEvent;
  readonly status: Status;
  readonly slots: readonly Slot[];
  readonly occupiedSlots: number[];
  readonly playerAddresses: readonly number[];
  readonly commonAddress: number;
  readonly stateTick: number;
}

const DEFAULT_REQUEST_TIMEOUT_MS = 5000;
const INT32_MAX = 2 ** 31 - 1,
  UINT32_MAX = 2 ** 32 - 1;

function checkSlot(slot: number | undefined): number {
  return slot === undefined ? SELF_SLOT : checkInteger('slot', slot, 0, MAX_PLAYERS - 1);
}

function checkAddress(address: number): number {
  if (address !== 0) return address;
  throw new BatonError('no_such_player', 'This member has no slot, or the room is closed.');
}

/**
 * A room polls by itself. An omitted `slot` is the local player's. A call that libbaton refuses throws a
 * BatonError.
 */
export class Room<Player = unknown, Common = unknown, Vars = unknown, Private = unknown> {
  readonly #loop: FrameLoop;
  readonly #structs: { player: Field<Player>; input: Field<Vars> };
  readonly #stateObjects = new TrackedObjects();
  readonly #players: Mirror<Player>;
  readonly #common: Mirror<Common>;
  readonly #privatePlayers: Mirror<Private>;
  readonly #playerViews: Mirror<Player>;
  readonly #commonView: Mirror<Common>;
  readonly #rewoundCommon: Mirror<Common>;
  readonly #readInput: InputReader<Vars>;
  readonly #requests = new Map<number, Waiter>();
  #connectWaiter: Waiter | undefined;
  #final: FinalState | undefined;

  /** @internal */
  static async open<P extends Layout, C extends Layout, V extends Layout, S extends Layout>(
    openFunction: OpenFunction,
    options: Options<P, C, V, S>,
  ): Promise<Room<Value<P>, Value<C>, Value<V>, Value<S>>> {
    if (options.move && options.predict)
      throw new BatonError('bad_argument', 'options.move and options.predict are both set, but at most one may be.');
    await loadWasm();
    const structs = {
      player: defineBlock(options.player),
      common: defineBlock(options.common),
      input: defineBlock(options.input),
    };
    const predict = options.move ? adaptMove(options.move) : options.predict;
    const room = new Room(
      structs,
      defineBlock(options.privatePlayer),
      options.log,
      predict && createStepRunner(structs, predict, options.move !== undefined),
    );
    room.#loop.open(openFunction, (allocator, user) =>
      allocateOptions(allocator, options, user, predict !== undefined),
    );
    await new Promise((resolve, reject) => (room.#connectWaiter = { resolve, reject }));
    return room;
  }

  private constructor(
    structs: { player: Field<Player>; common: Field<Common>; input: Field<Vars> },
    privateStruct: Field<Private>,
    log: Options['log'],
    runStep: ReturnType<typeof createStepRunner> | undefined,
  ) {
    this.#structs = structs;
    this.#players = new Mirror(structs.player);
    this.#common = new Mirror(structs.common);
    this.#privatePlayers = new Mirror(privateStruct);
    this.#playerViews = new Mirror(structs.player);
    this.#commonView = new Mirror(structs.common);
    this.#rewoundCommon = new Mirror(structs.common);
    this.#readInput = createInputReader(structs.input);
    this.#loop = new FrameLoop({
      log,
      runStep,
      stateObjects: this.#stateObjects,
      handleEvent: (event, result) => this.#handleEvent(event, result),
    });
  }

  get #handle(): number {
    return this.#loop.handle;
  }

  #handleEvent(event: RoomEvent, result: number): void {
    if (event.type === 'connected') this.#connectWaiter?.resolve(event);
    if (event.type === 'reply') {
      if (result === 0) this.#requests.get(event.id)?.resolve(event);
      else this.#requests.get(event.id)?.reject(makeError(result));
      this.#requests.delete(event.id);
    }
    if (event.type !== 'closed') return;
    const error = makeError(result, readText(wasm._baton_error(this.#handle)));
    for (const waiter of [this.#connectWaiter, ...this.#requests.values()]) waiter?.reject(error);
    this.#requests.clear();
    this.#saveFinalState(event);
  }

  #saveFinalState(event: RoomEvent): void {
    const slots = Array.from({ length: MAX_PLAYERS }, (_, slot) => this.getSlot(slot));
    const playerAddresses = slots.map((_, slot) => wasm._baton_player(this.#handle, slot));
    const commonAddress = wasm._baton_common(this.#handle);
    for (const address of playerAddresses) if (address) this.#players.track(address, this.#stateObjects);
    if (commonAddress) this.#common.track(commonAddress, this.#stateObjects);
    this.#final = {
      event,
      status: this.getStatus(),
      slots,
      occupiedSlots: this.listOccupiedSlots(),
      playerAddresses,
      commonAddress,
      stateTick: this.getStateTick(),
    };
  }

  // ---- Events ----

  /**
   * Adds a listener, and returns the function that removes it. 'tick' is one simulation step. 'draw' follows the
   * events and ticks of each animation frame, until the room closes.
   */
  on(type: FrameEventType, listener: () => void): () => void;
  on(type: Exclude<EventType, 'connected'>, listener: (event: RoomEvent) => void): () => void;
  on(type: EventType | FrameEventType, listener: (event: RoomEvent) => void): () => void {
    return this.#loop.addListener(type, listener);
  }

  /**
   * For a game with its own animation loop: call it at the start of each frame, in place of a 'draw' listener. It
   * delivers the pending events and ticks. Whenever these calls stop, the room polls by itself again.
   */
  runFrame(): void {
    this.#loop.runGameFrame();
  }

  /** Resolves to the 'closed' event, once every reliable message is acknowledged or reported. */
  leave(): Promise<RoomEvent> {
    if (this.#final) return Promise.resolve(this.#final.event);
    wasm._baton_leave(this.#handle);
    this.#loop.requestFrame();
    return new Promise((resolve) => this.on('closed', resolve));
  }

  // ---- State ----

  isMaster(): boolean {
    return wasm._baton_is_master(this.#handle) !== 0;
  }

  /** The newest state, always in the same object. The master changes it by assignment. */
  getPlayer(slot?: number): Player {
    const final = this.#final,
      index = checkSlot(slot);
    const address = final ? final.playerAddresses[slot ?? final.status.slot] : wasm._baton_player(this.#handle, index);
    return this.#players.track(checkAddress(address ?? 0), this.#stateObjects);
  }

  getCommon(): Common {
    const address = this.#final?.commonAddress ?? wasm._baton_common(this.#handle);
    return this.#common.track(checkAddress(address), this.#stateObjects);
  }

  /** Undefined unless this member is the master or the slot's player. */
  getPrivatePlayer(slot?: number): Private | undefined {
    const address = wasm._baton_get_private_player(this.#handle, checkSlot(slot));
    return address ? this.#privatePlayers.track(address, this.#stateObjects) : undefined;
  }

  /** The state to draw now: interpolated, or predicted. The next call for the slot reuses the object. */
  viewPlayer(slot?: number): DeepReadonly<Player> {
    if (this.#final) return this.getPlayer(slot) as DeepReadonly<Player>;
    this.#loop.refreshView();
    return this.#playerViews.read(checkAddress(wasm._baton_view_player(this.#handle, checkSlot(slot))));
  }

  viewCommon(): DeepReadonly<Common> {
    if (this.#final) return this.getCommon() as DeepReadonly<Common>;
    this.#loop.refreshView();
    return this.#commonView.read(checkAddress(wasm._baton_view_common(this.#handle)));
  }

  /** Lag compensation, at the master: `slot` as viewerSlot's screen showed it at this tick's input. */
  rewindPlayer(viewerSlot: number, slot: number): Readonly<Player> {
    const address = wasm._baton_rewind_player(this.#handle, checkSlot(viewerSlot), checkSlot(slot));
    return readStruct(this.#structs.player, checkAddress(address));
  }

  /** The next call reuses the object. */
  rewindCommon(viewerSlot: number): DeepReadonly<Common> {
    return this.#rewoundCommon.read(checkAddress(wasm._baton_rewind_common(this.#handle, checkSlot(viewerSlot))));
  }

  getStateTick(): number {
    return this.#final?.stateTick ?? wasm._baton_state_tick(this.#handle) >>> 0;
  }

  /** The master's tick count in seconds. */
  getClock(): number {
    return wasm._baton_clock(this.#handle);
  }

  // ---- Input: the master may also pass the slot of a virtual player ----

  setKey(key: number, isDown: boolean, slot?: number): void {
    checkInteger('key', key, 0, KEY_COUNT + BUTTON_COUNT - 1);
    wasm._baton_set_key(this.#handle, checkSlot(slot), key, isDown ? 1 : 0);
    this.#loop.requestFrame();
  }

  setMouse(x: number, y: number, isInWindow = true, slot?: number): void {
    wasm._baton_set_mouse(this.#handle, checkSlot(slot), Math.round(x), Math.round(y), isInWindow ? 1 : 0);
  }

  addMotion(dx: number, dy: number, slot?: number): void {
    wasm._baton_add_motion(this.#handle, checkSlot(slot), Math.round(dx), Math.round(dy));
  }

  addWheel(dx: number, dy: number, slot?: number): void {
    wasm._baton_add_wheel(this.#handle, checkSlot(slot), Math.round(dx), Math.round(dy));
  }

  /** `value` is -32768 to 32767. */
  setAxis(axis: number, value: number, slot?: number): void {
    wasm._baton_set_axis(
      this.#handle,
      checkSlot(slot),
      checkInteger('axis', axis, 0, AXIS_COUNT - 1),
      Math.round(value),
    );
  }

  /** Sets the variables of `options.input`. Omitted ones are zero. */
  setVars(vars: Partial<Vars>, slot?: number): void {
    Allocator.run((allocator) =>
      wasm._baton_set_vars(this.#handle, checkSlot(slot), allocateStructs(allocator, this.#structs.input, [vars])),
    );
  }

  /** The current tick's input: of any slot at the master, elsewhere only the local one. */
  getInput(slot?: number): Input<Vars> {
    return this.#readInput(wasm._baton_input_of(this.#handle, checkSlot(slot)));
  }

  // ---- The room ----

  getStatus(): Status {
    return this.#final?.status ?? readStatus(this.#handle);
  }

  getSlot(slot: number): Slot {
    return this.#final?.slots[slot] ?? readSlot(this.#handle, checkSlot(slot));
  }

  /** The slots that have a human or virtual player. */
  listOccupiedSlots(): number[] {
    return this.#final?.occupiedSlots ?? listOccupiedSlots(this.#handle);
  }

  /** The `url` with which another player joins, or its `room` if it has an `authToken`. */
  getInvite(): string {
    return readText(wasm._baton_invite(this.#handle));
  }

  /** The `url` that reclaims this slot after a reload. Keep it secret. */
  getTicket(): string {
    return readText(wasm._baton_ticket(this.#handle));
  }

  // ---- Master commands ----

  #submit(call: (allocator: Allocator) => number): void {
    checkResult(Allocator.run(call));
    this.#loop.requestFrame();
  }

  start(): void {
    this.#submit(() => wasm._baton_start(this.#handle));
  }

  returnToLobby(): void {
    this.#submit(() => wasm._baton_return_to_lobby(this.#handle));
  }

  setAlive(slot: number, isAlive: boolean): void {
    this.#submit(() => wasm._baton_set_alive(this.#handle, checkSlot(slot), isAlive ? 1 : 0));
  }

  setVirtual(slot: number, isPresent: boolean): void {
    this.#submit(() => wasm._baton_set_virtual(this.#handle, checkSlot(slot), isPresent ? 1 : 0));
  }

  setLocked(isLocked: boolean): void {
    this.#submit(() => wasm._baton_set_locked(this.#handle, isLocked ? 1 : 0));
  }

  kick(playerId: number, reason?: string): void {
    checkInteger('playerId', playerId, 0, UINT32_MAX);
    this.#submit((allocator) => wasm._baton_kick(this.#handle, playerId, allocator.copyText('reason', reason)));
  }

  ban(playerId: number, reason?: string): void {
    checkInteger('playerId', playerId, 0, UINT32_MAX);
    this.#submit((allocator) => wasm._baton_ban(this.#handle, playerId, allocator.copyText('reason', reason)));
  }

  handOver(slot: number): void {
    this.#submit(() => wasm._baton_hand_over(this.#handle, checkSlot(slot)));
  }

  pause(durationMs: number): void {
    this.#submit(() => wasm._baton_pause(this.#handle, checkInteger('durationMs', durationMs, 0, INT32_MAX)));
  }

  end(reason?: string): void {
    this.#submit((allocator) => wasm._baton_end(this.#handle, allocator.copyText('reason', reason)));
  }

  // ---- Properties and accounts: an undefined or empty value removes a property ----

  setRoomProperty(key: string, value: string | undefined): void {
    this.#submit((allocator) =>
      wasm._baton_set_room_property(this.#handle, allocator.copyText('key', key), allocator.copyText('value', value)),
    );
  }

  setPlayerProperty(key: string, value: string | undefined, slot?: number): void {
    this.#submit((allocator) =>
      wasm._baton_set_player_property(
        this.#handle,
        checkSlot(slot),
        allocator.copyText('key', key),
        allocator.copyText('value', value),
      ),
    );
  }

  getRoomProperty(key: string): string | undefined {
    return Allocator.run((allocator) =>
      readOptionalText(wasm._baton_get_room_property(this.#handle, allocator.copyText('key', key))),
    );
  }

  getPlayerProperty(key: string, slot?: number): string | undefined {
    return Allocator.run((allocator) =>
      readOptionalText(wasm._baton_get_player_property(this.#handle, checkSlot(slot), allocator.copyText('key', key))),
    );
  }

  /** At the master: the `sub` claim of the member's verified `authToken`. */
  getAccount(playerId: number): string | undefined {
    return readOptionalText(wasm._baton_get_account(this.#handle, playerId));
  }

  // ---- Messages: after the error 'queue_full', retry later ----

  #submitMessage(message: OutgoingMessage, call: (messageAddress: number, idAddress: number) => number): number {
    let id = 0;
    this.#submit((allocator) => {
      const idAddress = allocator.allocate(4),
        result = call(allocateMessage(allocator, message), idAddress);
      id = getMemory().getUint32(idAddress, true);
      return result;
    });
    return id;
  }

  /** Returns the id that an 'undelivered' event would name. */
  send(message: OutgoingMessage): number {
    return this.#submitMessage(message, (address, id) => wasm._baton_send(this.#handle, address, id));
  }

  /** Resolves to the 'reply' event. */
  request(message: OutgoingMessage, timeoutMs = DEFAULT_REQUEST_TIMEOUT_MS): Promise<RoomEvent> {
    return new Promise((resolve, reject) => {
      checkInteger('timeoutMs', timeoutMs, 0, INT32_MAX);
      const id = this.#submitMessage({ to: 'master', ...message }, (address, idAddress) =>
        wasm._baton_request(this.#handle, address, timeoutMs, idAddress),
      );
      this.#requests.set(id, { resolve, reject });
    });
  }

  reply(request: RoomEvent, message: Omit<OutgoingMessage, 'to'>): void {
    this.#submitMessage({ ...message, to: request.playerId }, (address) =>
      wasm._baton_reply(this.#handle, request.id, address),
    );
  }

  /** At the master, an id that is unique for the room's lifetime; elsewhere 0n. */
  createObjectId(): bigint {
    return BigInt.asUintN(64, wasm._baton_new_object(this.#handle));
  }

  /** Adds latency, jitter and loss (0 to 1) in each direction between this member and the relay. */
  simulateNetwork({ delayMs = 0, jitterMs = 0, loss = 0 }): void {
    this.#submit(() => wasm._baton_simulate(this.#handle, delayMs, jitterMs, loss));
  }
}
