// `make demo-web`: starts a relay, serves arena and prints a link.
// Usage: node demo.mjs BUILD_DIRECTORY IPV4_ADDRESS
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer, type AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { serveDirectory } from './static_server.js';

/** [web] listen takes no ephemeral port. */
async function findFreePort(address: string): Promise<number> {
  const server = createServer().listen(0, address);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

const [buildDirectory = 'build', address = '127.0.0.1'] = process.argv.slice(2);
const pageUrl = await serveDirectory(join(buildDirectory, 'web/arena'), address);
const directory = mkdtempSync(join(tmpdir(), 'baton-demo-'));
const configPath = join(directory, 'batond.ini');
const port = await findFreePort(address);
writeFileSync(
  configPath,
  `[relay]
listen = ${address}
port = ${port}
public_address = ${address}
key_file = ${directory}/key
control_socket = ${directory}/control
[access]
hosting = anyone
[web]
enabled = yes
listen = ${address}:${port}
`,
);

const relay = spawn(join(buildDirectory, 'batond'), ['--config', configPath], { stdio: ['ignore', 'inherit', 'pipe'] });
createInterface({ input: relay.stderr }).on('line', (line) => {
  console.error(line);
  if (line.includes('ready at')) console.log(`\nOpen ${pageUrl}?relay=${address}:${port}\nCtrl+C stops the demo.\n`);
});
for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => relay.kill());
relay.on('close', (status) => {
  rmSync(directory, { recursive: true });
  process.exit(status ?? 1);
});
