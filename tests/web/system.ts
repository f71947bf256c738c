// Processes, relays and the network. The tests and browsers run in one private network namespace, and
// the relays in another.
import { execFileSync, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { TIMEOUT_MS } from './member_protocol.js';

export const BUILD_DIRECTORY = process.env.BATON_BUILD ?? 'build';
export const RELAY_IP = '10.99.0.1',
  RELAY_IPV6 = 'fd99::1',
  RELAY_HOST = 'relay.test';
const POLL_INTERVAL_MS = 50;
const IN_RELAY_NAMESPACE = ['ip', 'netns', 'exec', 'relay'];

export function createTempDirectory(): string {
  return mkdtempSync(join(tmpdir(), 'baton-'));
}

export function runShell(script: string): string {
  return execFileSync('sh', ['-ec', script], { encoding: 'utf8' });
}

/** Resolves to the first truthy value of `condition`. */
export async function waitUntil<T>(condition: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + TIMEOUT_MS; Date.now() < deadline;) {
    const value = await condition();
    if (value) return value;
    await sleep(POLL_INTERVAL_MS);
  }
  throw new Error(`Timed out waiting for ${String(condition)}`);
}

export class Process {
  static readonly running = new Set<Process>();
  /** Of standard output and standard error. */
  readonly lines: string[] = [];
  readonly child: ChildProcess;

  constructor([program = '', ...programArguments]: readonly string[]) {
    const child = spawn(program, programArguments, { stdio: ['ignore', 'pipe', 'pipe'] });
    for (const input of [child.stdout, child.stderr])
      createInterface({ input }).on('line', (line) => this.lines.push(line));
    child.on('exit', () => Process.running.delete(this));
    Process.running.add(this);
    this.child = child;
  }

  waitForLine(text: string): Promise<string> {
    return waitUntil(() => {
      const line = this.lines.find((candidate) => candidate.includes(text));
      if (line === undefined && this.child.stderr?.closed)
        throw new Error(`Exited before "${text}": ${this.lines.join('\n')}`);
      return line;
    });
  }

  async stop(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    if (!Process.running.has(this)) return;
    this.child.kill(signal);
    await once(this.child, 'exit');
  }
}

/** Joins the two namespaces by a veth pair or, with `delayMs`, by a link with that delay each way. */
export async function createNetwork(delayMs?: number): Promise<void> {
  if (process.env.BATON_PRIVATE_NETWORK !== '1') throw new Error('Run this program through tests/web/run.sh.');
  const directory = createTempDirectory();
  writeFileSync(`${directory}/hosts`, `127.0.0.1 localhost\n${RELAY_IP} ${RELAY_HOST}\n`);
  // A browser's own lookups then fail at once, and do not delay its start.
  writeFileSync(`${directory}/resolv.conf`, 'nameserver 127.0.0.1\n');
  runShell(`for name in hosts resolv.conf; do mount --bind ${directory}/$name /etc/$name; done
    mount -t tmpfs none /run; ip netns add relay`);
  if (delayMs === undefined) {
    runShell('ip link add name players type veth peer name relays');
  } else {
    await new Process(['python3', 'tests/web/delay_link.py', 'players', 'relays', String(delayMs)]).waitForLine(
      'ready',
    );
  }
  // Chromium gathers candidates only for the interface of the default route.
  runShell(`ip link set dev relays netns relay
    ip -n relay address add ${RELAY_IP}/24 dev relays; ip -n relay address add ${RELAY_IPV6}/64 dev relays nodad
    ip address add 10.99.0.2/24 dev players; ip address add fd99::2/64 dev players nodad
    ip -n relay link set dev lo up; ip -n relay link set dev relays up; ip link set dev lo up; ip link set dev players up
    ip route add default via ${RELAY_IP}; ip -6 route add default via ${RELAY_IPV6}`);
}

/** Drops the packets that match the nftables expression, in both directions. Undefined drops none. */
export function dropPackets(expression?: string): void {
  const rule = expression === undefined ? '' : `iifname != "lo" ${expression} drop;`;
  const command = `nft 'flush ruleset; table inet test { chain input { type filter hook input priority 0; ${rule} }; }'`;
  runShell(`${command}; ${IN_RELAY_NAMESPACE.join(' ')} ${command}`);
}

export function setLoss(percent: number): void {
  dropPackets(`numgen random mod 100 < ${percent}`);
}

/** Limits the players' link in one direction, behind a queue of many seconds. */
export function limitBandwidth(direction: 'uplink' | 'downlink', kbitPerSecond: number): void {
  const command = direction === 'uplink' ? 'tc qdisc add dev players' : 'tc -n relay qdisc add dev relays';
  runShell(`${command} root tbf rate ${kbitPerSecond}kbit burst 4k limit 1m`);
}

export function removeBandwidthLimits(): void {
  runShell('tc qdisc replace dev players root noqueue; tc -n relay qdisc replace dev relays root noqueue');
}

let lastPort = 25000;

/** A batond that accepts both browser transports. */
export class Relay {
  readonly port = ++lastPort;
  readonly url = `${RELAY_IP}:${this.port}`;
  readonly #directory = createTempDirectory();
  #process: Process | undefined;

  /** `settings` is further INI text. The relays of a cluster need one `keyDirectory`. */
  static async start(settings = '', keyDirectory?: string, webPort?: number): Promise<Relay> {
    const relay = new Relay();
    writeFileSync(
      join(relay.#directory, 'batond.ini'),
      [
        '[relay]',
        `port = ${relay.port}`,
        `key_file = ${keyDirectory ?? relay.#directory}/key`,
        `control_socket = ${relay.#directory}/control`,
        '[access]',
        'hosting = anyone',
        '[web]',
        'enabled = yes',
        `listen = ${webPort ?? relay.port}`,
        settings,
        '',
      ].join('\n'),
    );
    await relay.restart();
    return relay;
  }

  async restart(signal?: NodeJS.Signals): Promise<void> {
    await this.#process?.stop(signal);
    this.#process = new Process([
      ...IN_RELAY_NAMESPACE,
      `${BUILD_DIRECTORY}/batond`,
      '--config',
      `${this.#directory}/batond.ini`,
    ]);
    await this.#process.waitForLine('ready at');
  }

  runCommand(command: string): string {
    return runShell(`${BUILD_DIRECTORY}/batonctl --socket ${this.#directory}/control ${command}`);
  }

  getCpuTimeUs(): number {
    return Number.parseInt(readFileSync(`/proc/${this.#process?.child.pid ?? 0}/schedstat`, 'utf8')) / 1000;
  }
}

/** Returns the store's URL. Debian's redis-tools has the server as redis-check-rdb, selected by its name. */
export async function startStore(): Promise<string> {
  const directory = createTempDirectory();
  symlinkSync(runShell('command -v redis-check-rdb').trim(), `${directory}/redis-server`);
  const command = [...IN_RELAY_NAMESPACE, `${directory}/redis-server`, '--bind', '127.0.0.1', '--dir', directory];
  await new Process(command).waitForLine('Ready to accept');
  return 'redis://127.0.0.1:6379';
}
