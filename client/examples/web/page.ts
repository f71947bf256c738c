// arena's page. It hosts on ?relay=HOST[:PORT], or joins the invite that follows the # of a share link.
interface Arena {
  callMain(programArguments: string[]): void;
}

function findElement<T extends HTMLElement>(id: string, type: new () => T): T {
  const element = document.getElementById(id);
  if (element instanceof type) return element;
  throw new Error(`index.html has no ${type.name} with the id ${id}`);
}

const overlay = findElement('overlay', HTMLFormElement),
  message = findElement('message', HTMLElement);
const advice = findElement('advice', HTMLElement),
  progress = findElement('progress', HTMLProgressElement);
const nameInput = findElement('name', HTMLInputElement),
  playButton = findElement('play', HTMLButtonElement);
const shareInput = findElement('share', HTMLInputElement),
  copyButton = findElement('copy', HTMLButtonElement);
const sharing = findElement('sharing', HTMLElement);
const invite = location.hash.slice(1).replace('%23', '#');
const relay = new URLSearchParams(location.search).get('relay') ?? location.hostname;

function showEnd(error: string, adviceText: string): void {
  overlay.hidden = advice.hidden = playButton.disabled = false;
  progress.hidden = nameInput.hidden = true;
  sharing.style.visibility = 'hidden';
  message.textContent = error || 'You left the match.';
  message.className = error ? 'error' : '';
  advice.textContent = error ? adviceText : '';
  if (invite) {
    const link = Object.assign(document.createElement('a'), { href: location.href.split('#')[0] });
    link.textContent = 'Start a match of your own.';
    advice.append(' ', link);
  }
  playButton.textContent = error ? 'Try again' : 'Play again';
  overlay.onsubmit = (event) => {
    event.preventDefault();
    location.reload();
  };
}

function showMatch(roomInvite: string): void {
  const link = new URL(location.href);
  link.hash = roomInvite.replace('#', '%23');
  shareInput.value = link.href;
  sharing.style.visibility = 'visible';
  overlay.hidden = true;
}

async function downloadWasm(): Promise<ArrayBuffer> {
  const response = await fetch(new URL('arena.wasm', import.meta.url));
  if (!response.ok || !response.body) throw new Error(`arena.wasm: HTTP status ${response.status}`);
  // A compressed response has a smaller length than its body, so the bar may fill early.
  progress.max = Number(response.headers.get('Content-Length'));
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      progress.value += chunk.length;
      controller.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter)).arrayBuffer();
}

async function loadArena(): Promise<Arena> {
  const path = new URL('arena.mjs', import.meta.url).href;
  const loading = import(path) as Promise<{ default: (settings: object) => Promise<Arena> }>;
  const [module, wasmBinary] = await Promise.all([loading, downloadWasm()]);
  const connectAdvice = invite
    ? 'Ask for a new link, or try another network.'
    : `This page uses the relay at ${relay}. For another, add ?relay=HOST:PORT to the page's address.`;
  return module.default({
    wasmBinary,
    canvas: findElement('canvas', HTMLCanvasElement),
    onConnected: showMatch,
    onClosed: (error: string) => showEnd(error, connectAdvice),
  });
}

copyButton.onclick = () => {
  shareInput.select();
  // An http page has no clipboard API, and leaves the link selected.
  if (isSecureContext)
    void navigator.clipboard.writeText(shareInput.value).then(() => (copyButton.textContent = 'Copied'));
  copyButton.blur();
};
// SDL would cancel Ctrl+C.
shareInput.onkeydown = (event) => event.stopPropagation();
overlay.onsubmit = (event) => event.preventDefault();
addEventListener('hashchange', () => location.reload());

try {
  const arena = await loadArena();
  message.textContent = invite
    ? 'You are invited to a match.'
    : 'A shooter for 16. WASD moves, and the mouse aims and fires.';
  progress.hidden = true;
  playButton.disabled = false;
  overlay.onsubmit = (event) => {
    event.preventDefault();
    message.textContent = 'Connecting…';
    progress.removeAttribute('value');
    progress.hidden = false;
    playButton.disabled = true;
    arena.callMain(['--name', nameInput.value || 'Guest', '--', ...(invite ? ['join', invite] : ['host', relay])]);
  };
} catch (error) {
  showEnd(`The game could not be loaded. ${String(error)}`, 'Check your connection.');
}

export {};
