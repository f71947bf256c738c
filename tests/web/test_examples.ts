// The examples, as a user runs them. Their screenshots are saved in build/web.
import assert from 'node:assert/strict';
import { cpSync, readFileSync } from 'node:fs';
import { it } from 'node:test';
import { gzipSync } from 'node:zlib';
import type { Page } from 'puppeteer-core';
import { openPage } from './members.js';
import { BUILD_DIRECTORY, createTempDirectory, Process, Relay, runShell, waitUntil } from './system.js';

const MAX_PACKAGE_BYTES = 150_000;
const TOOLS = `${process.cwd()}/client/typescript/node_modules/.bin`;
const VIEWPORT = { width: 1000, height: 680 };

async function startArena(url: string, name: string): Promise<Page> {
  const page = await openPage('chromium', url);
  await page.setViewport(VIEWPORT);
  await page.locator('#name').fill(name);
  await page.locator('#play').click();
  return page;
}

async function getShareLink(page: Page): Promise<string> {
  return waitUntil(async () => {
    assert.deepEqual(await page.$$eval('.error', (errors) => errors.map((error) => error.textContent)), []);
    return page.$eval('input#share', (input) => input.value);
  });
}

export function defineExampleTests(): void {
  void it('the package is at most 150 kB gzipped', () => {
    const sizes = ['mjs', 'wasm'].map(
      (suffix) => gzipSync(readFileSync(`${BUILD_DIRECTORY}/web/baton.${suffix}`)).length,
    );
    assert.ok(sizes.reduce((sum, size) => sum + size) <= MAX_PACKAGE_BYTES, `the sizes are ${sizes.join(' and ')}`);
  });

  void it('chase installs the packed package, and plays in a Vite build and on its dev server', async () => {
    const directory = createTempDirectory();
    cpSync('client/examples/chase', directory, { recursive: true });
    runShell(`npm pack --silent --ignore-scripts --pack-destination ${directory} ./client/typescript
      cd ${directory}; npm install --silent --offline --no-audit ./baton-*.tgz
      ${TOOLS}/tsc --strict --noEmit --target es2022 --module es2022 --moduleResolution bundler main.ts
      ${TOOLS}/vite build --logLevel error`);
    const { url } = await Relay.start();
    const pages: Page[] = [];
    for (const [command, port] of [
      ['dev', 5173],
      ['preview', 4173],
    ] as const) {
      await new Process([
        `${TOOLS}/vite`,
        command,
        directory,
        '--host',
        '127.0.0.1',
        '--port',
        String(port),
      ]).waitForLine('Local');
      const page = await openPage('chromium', `http://127.0.0.1:${port}/?relay=${url}`);
      pages.push(page);
      await waitUntil(() =>
        page.$eval('p', (status, count) => status.textContent.includes(`${count} playing`), pages.length),
      );
    }
    // The first coin is on the players' starting row.
    const page = pages[1] as Page;
    await page.keyboard.down('ArrowRight');
    await waitUntil(() => page.$eval('p', (status) => /score is [1-9]/.test(status.textContent)));
    await page.screenshot({ path: `${BUILD_DIRECTORY}/web/chase.png` });
  });

  void it("arena's page hosts, its share link joins, and it explains a failure", async () => {
    const demo = new Process(['node', `${BUILD_DIRECTORY}/web/tools/demo.mjs`, BUILD_DIRECTORY, '10.99.0.2']);
    try {
      const link = /http\S+/.exec(await demo.waitForLine('http://'))?.[0] ?? '';
      const shareLink = await getShareLink(await startArena(link, 'Ada'));
      const guest = await startArena(shareLink, 'Bo');
      assert.equal(await getShareLink(guest), shareLink);
      await guest.waitForSelector('#overlay', { hidden: true });
      await guest.keyboard.press('KeyG'); // Hides the network graph.
      await guest.screenshot({ path: `${BUILD_DIRECTORY}/web/arena.png` });

      const failed = await startArena(link.replace(/:\d+$/, ':9999'), 'Cy');
      await waitUntil(() => failed.$eval('#message', (message) => message.textContent.includes('No response')));
      await failed.screenshot({ path: `${BUILD_DIRECTORY}/web/arena-error.png` });
    } finally {
      await demo.stop('SIGTERM');
    }
  });
}
