// A static HTTP server for the demo and the tests.
import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { extname, join } from 'node:path';

export const CONTENT_TYPES: Record<string, string> = {
  '.html': 'text/html',
  '.mjs': 'text/javascript',
  '.wasm': 'application/wasm',
};

/** Serves the files directly in `directory` on an ephemeral port. Resolves to the URL of index.html. */
export async function serveDirectory(directory: string, address: string): Promise<string> {
  const server = createServer((request, response) => {
    const name = request.url?.slice(1).split('?')[0] || 'index.html';
    const type = CONTENT_TYPES[extname(name)];
    if (type === undefined || !readdirSync(directory).includes(name)) {
      response.writeHead(404).end();
      return;
    }
    const body = readFileSync(join(directory, name));
    response.writeHead(200, { 'Content-Type': type, 'Content-Length': body.length }).end(body);
  });
  await once(server.listen(0, address).unref(), 'listening');
  return `http://${address}:${(server.address() as AddressInfo).port}/`;
}
