// Lists a relay's rooms.
import {
  allocateStructs,
  FOUND_END,
  FOUND_ROOM,
  foundStruct,
  propertyStruct,
  readStruct,
  searchOptionsStruct,
  TRANSPORTS,
} from './abi.js';
import type { Value } from './layout.js';
import { allocateProperties, convertEnum, convertInteger, type Properties, type TransportOption } from './options.js';
import { Allocator, checkResult, getMemory, loadWasm, readText, wasm } from './wasm.js';

/** As baton_search_options. */
export interface SearchOptions {
  url: string;
  game?: string;
  /** Finds only rooms that have all of these properties. */
  filter?: Properties;
  /** The nextPage of an earlier search of this relay. */
  page?: number;
  transport?: TransportOption;
  timeoutMs?: number;
}

/** As baton_found. */
export type FoundRoom = Omit<Value<typeof foundStruct>, 'type' | 'reason' | 'nextPage' | 'properties' | 'reserved'> & {
  properties: Properties;
};

const POLL_INTERVAL_MS = 4;

function readProperties(start: number): Properties {
  const entries: [string, string][] = [];
  for (let address = start; address !== 0; address += propertyStruct.size) {
    const { key, value } = readStruct(propertyStruct, address);
    if (key === 0) break;
    entries.push([readText(key), readText(value)]);
  }
  return Object.fromEntries(entries);
}

function startSearch(allocator: Allocator, options: SearchOptions): number {
  const searchAddress = allocator.allocate(4);
  checkResult(
    wasm._baton_search_start(
      allocateStructs(allocator, searchOptionsStruct, [
        {
          url: allocator.copyText('options.url', options.url),
          game: allocator.copyText('options.game', options.game),
          filter: allocateProperties(allocator, 'filter', options.filter),
          page: options.page ?? 0,
          transport: convertEnum('transport', options.transport, TRANSPORTS),
          timeoutMs: convertInteger('timeoutMs', options.timeoutMs),
        },
      ]),
      searchAddress,
    ),
  );
  return getMemory().getUint32(searchAddress, true);
}

function pollSearch(allocator: Allocator, search: number): Value<typeof foundStruct> | undefined {
  const address = allocator.allocate(foundStruct.size);
  return wasm._baton_search_poll(search, address) ? readStruct(foundStruct, address) : undefined;
}

/** Resolves to one page of the relay's listed rooms. nextPage is 0 on the last page. */
export async function findRooms(options: SearchOptions): Promise<{ rooms: FoundRoom[]; nextPage: number }> {
  await loadWasm();
  const search = Allocator.run((allocator) => startSearch(allocator, options));
  const rooms: FoundRoom[] = [];
  try {
    for (;;) {
      const found = Allocator.run((allocator) => pollSearch(allocator, search));
      if (!found) {
        await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
      } else if (found.type === FOUND_END) {
        checkResult(found.reason);
        return { rooms, nextPage: found.nextPage };
      } else if (found.type === FOUND_ROOM) {
        const { relay, room, game, invite, roundTripMs, players, maxPlayers, phase, needsPassword, open } = found;
        const properties = readProperties(found.properties);
        rooms.push({
          relay,
          room,
          game,
          invite,
          roundTripMs,
          players,
          maxPlayers,
          phase,
          needsPassword,
          open,
          properties,
        });
      }
    }
  } finally {
    wasm._baton_search_close(search);
  }
}
