// chase: the first player to reach the coin scores. Every tab that opens the page joins one match.
import { bindKeyboard, f32, joinOrHost, linear, u16 } from 'baton';

const WIDTH = 640,
  HEIGHT = 400,
  RADIUS = 16,
  SPEED = 4;
const LEFT = 0,
  RIGHT = 1,
  UP = 2,
  DOWN = 3;
const context = document.querySelector('canvas')?.getContext('2d') as CanvasRenderingContext2D;
const status = document.querySelector('p') as HTMLElement;
const clamp = (value: number, max: number): number => Math.max(RADIUS, Math.min(value, max - RADIUS));

const room = await joinOrHost({
  url: new URLSearchParams(location.search).get('relay') ?? location.hostname,
  game: 'chase/1',
  player: { x: linear(f32), y: linear(f32), score: u16 },
  common: { coin: { x: f32, y: f32 } },
  canLead: true,
  lateJoin: true,
  // The master runs this for everyone, and each player for its own prediction.
  move(player, input) {
    player.x = clamp(player.x + SPEED * (Number(input.isHeld(RIGHT)) - Number(input.isHeld(LEFT))), WIDTH);
    player.y = clamp(player.y + SPEED * (Number(input.isHeld(DOWN)) - Number(input.isHeld(UP))), HEIGHT);
  },
}).catch((error: unknown) => {
  status.textContent = String(error);
  throw error;
});

bindKeyboard(room, { ArrowLeft: LEFT, ArrowRight: RIGHT, ArrowUp: UP, ArrowDown: DOWN });
room.on('closed', (event) => (status.textContent = event.text));
room.on('joined', ({ slot }) => {
  if (room.isMaster()) Object.assign(room.getPlayer(slot), { x: 60 + 20 * slot, y: HEIGHT / 2 });
});
if (room.isMaster()) room.getCommon().coin = { x: WIDTH - 100, y: HEIGHT / 2 };

room.on('tick', () => {
  if (!room.isMaster()) return;
  const { coin } = room.getCommon();
  for (const slot of room.listOccupiedSlots()) {
    const player = room.getPlayer(slot);
    if (Math.hypot(player.x - coin.x, player.y - coin.y) > 1.5 * RADIUS) continue;
    player.score++;
    Object.assign(coin, { x: clamp(Math.random() * WIDTH, WIDTH), y: clamp(Math.random() * HEIGHT, HEIGHT) });
  }
});

function drawCircle({ x, y }: { x: number; y: number }, radius: number, color: string): void {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = color;
  context.fill();
}

room.on('draw', () => {
  const slots = room.listOccupiedSlots();
  context.clearRect(0, 0, WIDTH, HEIGHT);
  drawCircle(room.viewCommon().coin, RADIUS / 2, 'gold');
  for (const slot of slots) drawCircle(room.viewPlayer(slot), RADIUS, `hsl(${200 + slot * 137} 80% 60%)`);
  status.textContent = `Use the arrows. ${slots.length} playing. Your score is ${room.getPlayer().score}.`;
});
