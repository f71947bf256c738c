// Starts browsers, and members of the test game: in a page, in TypeScript or C, or as a native process.
import puppeteer, { type Browser, type Page } from 'puppeteer-core';
import { serveDirectory } from '../../client/examples/web/static_server.js';
import type { GameOptions } from './game.js';
import { TIMEOUT_MS, type MemberStatus } from './member_protocol.js';
import { BUILD_DIRECTORY, Process, runShell, waitUntil } from './system.js';

export type BrowserName = 'chromium' | 'firefox';
export type Transport = NonNullable<GameOptions['transport']>;
type Mode = 'host' | 'join';

const LAUNCH_TIMEOUT_MS = 3 * TIMEOUT_MS;
const C_TRANSPORTS = { auto: 'auto', webrtc: 'unreliable', websocket: 'reliable' };
const browsers = new Map<BrowserName, Promise<Browser>>();
const pages = new Set<Page>();
const pageErrors: unknown[] = [];
let testOrigin: Promise<string> | undefined;

function launchBrowser(name: BrowserName): Promise<Browser> {
  const settings = { acceptInsecureCerts: true, timeout: LAUNCH_TIMEOUT_MS, protocolTimeout: LAUNCH_TIMEOUT_MS };
  if (name === 'firefox')
    return puppeteer.launch({
      ...settings,
      browser: 'firefox',
      executablePath: runShell('command -v firefox-esr').trim(),
    });
  return puppeteer.launch({
    ...settings,
    executablePath: runShell('command -v chromium').trim(),
    // The test is root in its user namespace.
    args: ['--no-sandbox', '--disable-gpu', '--disable-quic', '--disable-component-update', '--no-proxy-server'],
    // A hidden tab must be throttled as a player's is.
    ignoreDefaultArgs: [
      '--disable-background-timer-throttling',
      '--disable-backgrounding-occluded-windows',
      '--disable-renderer-backgrounding',
    ],
  });
}

/** Opens a tab, which hides the browser's other tabs. Without `url`, it loads game.ts. */
export async function openPage(name: BrowserName, url?: string): Promise<Page> {
  const browser = browsers.get(name) ?? launchBrowser(name);
  browsers.set(name, browser);
  const page = await (await browser).newPage();
  pages.add(page);
  page.setDefaultTimeout(TIMEOUT_MS);
  // Firefox reports a failed WebSocket as an error too.
  page.on('pageerror', (error) => /connection to .*wss?:/.test(String(error)) || pageErrors.push(error));
  await page.goto(url ?? (await (testOrigin ??= serveDirectory(`${BUILD_DIRECTORY}/web/test`, '127.0.0.1'))));
  if (url === undefined) await waitUntil(() => page.evaluate(() => 'game' in globalThis));
  return page;
}

/** Returns the uncaught exceptions of the pages. */
export async function closePages(): Promise<unknown[]> {
  for (const page of pages) if (!page.isClosed()) await page.close();
  pages.clear();
  return pageErrors.splice(0);
}

export async function closeBrowsers(): Promise<void> {
  for (const browser of browsers.values()) await (await browser).close();
}

export class Member {
  readonly #readStatus: () => Promise<MemberStatus | undefined>;

  constructor(readStatus: () => Promise<MemberStatus | undefined>) {
    this.#readStatus = readStatus;
  }

  /** Resolves to the first status that satisfies `condition`. Rejects if the member closes. */
  waitFor(condition: (status: MemberStatus) => boolean): Promise<MemberStatus> {
    let status: MemberStatus | undefined;
    return waitUntil(async () => {
      status = await this.#readStatus();
      if (status?.error) throw new Error(status.error);
      return status && condition(status) ? status : undefined;
    }).catch((cause: unknown) => {
      throw new Error(`Expected ${String(condition)}, but the status is ${JSON.stringify(status)}`, { cause });
    });
  }

  /** Waits for the first state. */
  getStatus(): Promise<MemberStatus> {
    return this.waitFor(({ tickCount }) => tickCount > 0);
  }

  /** Waits until the master has simulated `count` further ticks. */
  async waitForTicks(count: number): Promise<MemberStatus> {
    const start = await this.getStatus();
    return this.waitFor(({ tickCount }) => tickCount >= start.tickCount + count);
  }
}

export class PageMember extends Member {
  readonly page: Page;

  constructor(page: Page) {
    super(() => page.evaluate(() => game.getStatus()));
    this.page = page;
  }
}

export class NativeMember extends Member {
  readonly process: Process;

  constructor(mode: Mode, url: string) {
    const child = new Process([`${BUILD_DIRECTORY}/web/native-member`, mode, url, 'auto', 'main-loop']);
    super(() => {
      const line = child.lines.filter((candidate) => candidate.startsWith('{"invite"')).at(-1);
      return Promise.resolve(line === undefined ? undefined : (JSON.parse(line) as MemberStatus));
    });
    this.process = child;
  }
}

export async function startTypeScriptMember(
  browser: BrowserName,
  mode: Mode,
  options: GameOptions,
): Promise<PageMember> {
  const page = await openPage(browser);
  await page.evaluate((...parameters) => game.play(...parameters).then(() => undefined), mode, options);
  return new PageMember(page);
}

export async function startCMember(
  browser: BrowserName,
  mode: Mode,
  url: string,
  transport: Transport,
  loop: 'main-loop' | 'timer' = 'main-loop',
): Promise<PageMember> {
  const page = await openPage(browser);
  await page.evaluate((parameters) => game.runMemberProgram(parameters), [mode, url, C_TRANSPORTS[transport], loop]);
  return new PageMember(page);
}
