// The constants and the status line of member.c.
export const KEY_COUNTED = 1;
export const MESSAGE_PRESS = 1,
  MESSAGE_ECHO = 2,
  MESSAGE_CLOSE = 3;
/** Longer than any stall of a busy test machine. */
export const TIMEOUT_MS = 60_000;

export interface MemberStatus {
  invite: string;
  slot: number;
  playerId: number;
  isMaster: boolean;
  transport: 'unreliable' | 'reliable';
  tickCount: number;
  inputsDropped: number;
  title: string;
  error: string;
}
