"""A client written from docs/protocol.md alone, on an independent Noise implementation.

It shares no code with libbaton, so it verifies the specification. It cannot become master,
does not resume automatically, and sends no game messages.
"""

import hashlib
import hmac
import os
import select
import socket
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

from argon2.low_level import Type, hash_secret_raw
from delta import DeltaDecoder, list_state_columns
from dissononce.cipher.chachapoly import ChaChaPolyCipher
from dissononce.dh.x25519.x25519 import X25519DH
from dissononce.hash.sha256 import SHA256Hash
from dissononce.processing.handshakepatterns.interactive.NX import NXHandshakePattern
from dissononce.processing.impl.cipherstate import CipherState
from dissononce.processing.impl.handshakestate import HandshakeState
from dissononce.processing.impl.symmetricstate import SymmetricState
from formats import (
    Reader,
    encode_span,
    encode_var,
    is_after,
    pack,
    read_variables,
    unpack_block,
)
from fragments import Reassembler, split_frame

HANDSHAKE_INIT, COOKIE_REPLY, HANDSHAKE_RESPONSE, DATA, HANDSHAKE_REJECT = 1, 2, 3, 4, 6
RELAY_DATA, REPLAY_WINDOW = 128, 512
ACK, STATE, INPUT_REPORT, INPUT_ACK, STREAM, STREAM_ACK = 1, 3, 4, 5, 6, 7
FRAGMENT, FEEDBACK = 15, 17
JOIN_REQUEST, JOIN_ACCEPT, CLOSED, ROSTER, KEYFRAME, COMMAND = 1, 2, 3, 4, 5, 7
PLAY, RESUME = 1, 3
FIRST_BUTTON = 512
PRIVATE_BYTES_TAG, OWNER_ID_BYTES = 2, 4
RETRANSMIT_SECONDS = 0.015
TIMEOUT_SECONDS = 60


def find_record_end(buffer: bytes) -> int:
    """The end offset of the first u16-length-prefixed record, or 0 if it is incomplete."""
    end = 2 + int.from_bytes(buffer[:2], "little")
    return end if len(buffer) >= end else 0


def encode_frame(kind: int, content: bytes) -> bytes:
    return bytes([kind]) + encode_span(content)


def read_frame(body: Reader) -> tuple[int, Reader]:
    is_last, kind = divmod(body.read_number("B"), 128)
    return kind, Reader(body.read_bytes(len(body.remaining) if is_last else body.read_var()))


def apply_private_data(baseline_rows: bytes, runs: Reader) -> bytes:
    rows, offset = bytearray(baseline_rows), 0
    while runs.remaining:
        offset += runs.read_var()
        run = runs.read_span()
        rows[offset : offset + len(run)] = run
        offset += len(run)
    return bytes(rows)


class Closed(Exception):
    """The relay closed or rejected the session. The argument is the baton_result."""


class Session:
    """The handshake and packet encryption, over UDP or TCP."""

    def __init__(self, port: int, fingerprint: bytes, tcp: bool, version: int = 2) -> None:
        self.socket = socket.socket(type=socket.SOCK_STREAM if tcp else socket.SOCK_DGRAM)
        self.socket.connect(("127.0.0.1", port))
        self.tcp, self.receive_buffer, self.counter = tcp, b"", 0
        self.next_received_counter = 0
        self.reassembler = Reassembler()
        try:
            self.run_handshake(version)
        except Closed:
            self.socket.close()
            raise
        if hashlib.sha256(self.relay_key).digest()[:16] != fingerprint:
            raise ValueError(f"the relay's key does not match fingerprint {fingerprint.hex()}")

    def send_packet(self, packet: bytes) -> None:
        self.socket.sendall(pack("H", len(packet)) + packet if self.tcp else packet)

    def receive_packets(self, seconds: float) -> list[bytes]:
        if not select.select([self.socket], [], [], seconds)[0]:
            return []
        data = self.socket.recv(1 << 16)
        if not self.tcp:
            return [data]
        packets = []
        self.receive_buffer += data
        while end := find_record_end(self.receive_buffer):
            packets.append(self.receive_buffer[2:end])
            self.receive_buffer = self.receive_buffer[end:]
        return packets

    def run_handshake(self, version: int) -> None:
        symmetric = SymmetricState(CipherState(ChaChaPolyCipher()), SHA256Hash())
        noise = HandshakeState(symmetric, X25519DH())
        noise.initialize(NXHandshakePattern(), True, b"baton" + bytes([version]))
        key, cookie = bytearray(), bytes(16)
        noise.write_message(b"", key)
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            self.send_packet((bytes([HANDSHAKE_INIT, version]) + key + cookie).ljust(128, b"\0"))
            for packet in self.receive_packets(0.1):
                if packet[0] == COOKIE_REPLY and packet[1:9] == key[:8]:
                    cookie = packet[9:25]
                elif packet[0] == HANDSHAKE_REJECT and packet[1:9] == key[:8]:
                    raise Closed(packet[9])
                elif packet[0] == HANDSHAKE_RESPONSE:
                    self.id = bytearray()
                    ciphers = noise.read_message(packet[1:101], self.id)
                    self.send_cipher, self.receive_cipher = ciphers
                    self.relay_key, self.hash = noise.rs.data, symmetric.get_handshake_hash()
                    return
        raise TimeoutError(f"no handshake_response within {TIMEOUT_SECONDS} s")

    def send(self, frames: list[tuple[int, bytes]]) -> None:
        header = bytes([DATA]) + self.id + pack("I", self.counter)
        body = b"".join(encode_frame(kind, content) for kind, content in frames)
        self.counter += 1
        self.send_packet(header + self.send_cipher.encrypt_with_ad(header, body))

    def receive(self, seconds: float) -> list[tuple[int, Reader]]:
        frames = []
        for packet in self.receive_packets(seconds):
            if packet[0] >= RELAY_DATA:
                oldest = max(self.next_received_counter - REPLAY_WINDOW, 0)
                counter = oldest + (int.from_bytes(packet[:2], "big") - oldest) % 2**15
                self.receive_cipher.set_nonce(counter)
                body = Reader(self.receive_cipher.decrypt_with_ad(packet[:2], packet[2:]))
                self.next_received_counter = max(self.next_received_counter, counter + 1)
                while body.remaining:
                    kind, content = read_frame(body)
                    if kind != FRAGMENT:
                        frames.append((kind, content))
                    elif encoded := self.reassembler.add_fragment(content):
                        frames.append(read_frame(Reader(encoded)))
        return frames

    def make_password_proof(self, password: str, code: str) -> bytes:
        normalized = code.upper().translate(str.maketrans("OIL", "011")).encode().ljust(32, b"\0")
        salt = hashlib.sha256(self.relay_key + normalized).digest()[:16]
        key = hash_secret_raw(password.encode(), salt, 2, 19456, 1, 32, Type.ID, 0x13)
        return hmac.digest(key, self.hash, "sha256")


class LocalInput:
    """The player's input, from which input reports are encoded."""

    def __init__(self) -> None:
        self.key_events: list[tuple[int, bool]] = []
        self.received_sequence = 0
        self.motion_x = self.mouse_x = self.mouse_y = self.last_axis = 0
        self.block = b""

    def encode_report(self, generation: int, tick: int) -> bytes:
        key_state: Counter[int] = Counter()
        for key, down in dict(self.key_events[: self.received_sequence]).items():
            key_state[key // 8] |= down << key % 8
        position = pack("hh", self.mouse_x, self.mouse_y)
        key_events = [
            pack("HB", key + 32768 * down, 0) + (position if key >= FIRST_BUTTON else b"")
            for key, down in self.key_events[self.received_sequence :][:48]
        ]
        return b"".join(
            [bytes([generation % 256]), encode_var(tick), encode_var(self.received_sequence)]
            + [bytes([len(key_state)]), *map(bytes, sorted(key_state.items()))]
            + [bytes([len(key_events)]), *key_events]
            + [pack("BI", 0b110001, self.motion_x % 2**32), position]
            + [pack("Bh", 1 << 7, self.last_axis), bytes([len(self.block)]), self.block]
        )


class Player:
    def __init__(self, code: str, name: str) -> None:
        self.code, self.name = code, name
        self.secret, self.instance_id = os.urandom(16), os.urandom(8)
        self.room_id = self.player_id = self.sequence = 0
        self.round = self.generation = self.tick = self.roster_generation = 0
        self.names: dict[int, str] = {}
        self.states: dict[int, bytes] = {}
        self.received: Counter[str] = Counter()
        self.sends_acks = True
        self.reported_loss_permille = 0
        self.sends_lossy_fragments = False  # splits each input report, and omits fragment 0
        self.received_tick = 0
        self.on_state: Callable[[], None] = lambda: None
        self.local_input = LocalInput()

    def join_room(self, session: Session, join_mode: int = PLAY, password: str = "") -> None:
        self.session = session
        self.outgoing, self.acked_offset, self.sent_at = b"", 0, 0.0
        self.incoming, self.received_offset = b"", 0
        self.is_joined = False
        self.send_message(
            bytes([JOIN_REQUEST, join_mode])
            + b"".join(encode_span(text.encode()) for text in (self.code, "", self.name))
            + pack("BQ", 0, self.room_id)
            + encode_var(self.player_id)
            + self.secret
            + self.instance_id
            + encode_var(self.round)
            + encode_var(self.generation)
            + pack("I", self.tick)
            + encode_span(session.make_password_proof(password, self.code) if password else b"")
            + encode_span(b"")
            + encode_span(b"")
            + encode_var(0)
        )
        self.run_until(lambda: self.is_joined and self.states)

    def leave(self) -> None:
        arguments = encode_var(0) + encode_var(0) + encode_span(b"") + encode_var(0) + pack("I", 0)
        self.send_message(bytes([COMMAND]) + encode_var(1) + bytes([0]) + arguments)
        self.run_until(lambda: False)

    def unpack_state(self) -> tuple[list[dict[str, Any]], dict[str, Any]]:
        """The player blocks and the common block of the newest state."""
        state = Reader(self.states[self.tick])
        players = [unpack_block(self.player_variables, state) for _ in range(self.dimensions[0])]
        return players, unpack_block(self.common_variables, state)

    def unpack_private_rows(self) -> list[tuple[int, dict[str, Any]]]:
        """Each slot's owner id and private block in the newest state."""
        rows = Reader(self.states[self.tick][self.public_size :])
        return [
            (rows.read_number("I"), unpack_block(self.private_variables, rows))
            for _ in range(self.dimensions[0])
        ]

    def run_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(self.received)
            if time.monotonic() >= self.sent_at + RETRANSMIT_SECONDS:
                self.transmit()
            for kind, content in self.session.receive(RETRANSMIT_SECONDS):
                self.handle_frame(kind, content)

    def send_message(self, message: bytes) -> None:
        self.outgoing += pack("H", len(message)) + message

    def transmit(self) -> None:
        """Sends every frame type on each call, which is inefficient but valid."""
        self.sent_at = time.monotonic()
        self.received_tick = self.tick if self.sends_acks else self.received_tick
        ack = pack("BIB", self.generation % 256, self.received_tick, 0) + encode_var(0) + bytes(1)
        missing = [(self.received_tick - age) % 2**32 not in self.states for age in range(1, 32)]
        ack += encode_var(sum(bit << index for index, bit in enumerate([False, *missing])))
        frames = [(ACK, ack), (STREAM_ACK, pack("I", self.received_offset))]
        if unsent := self.outgoing[self.acked_offset :]:
            frames.append((STREAM, pack("I", self.acked_offset) + unsent))
        if self.is_joined and self.states:
            self.sequence += 1
            report = self.local_input.encode_report(self.roster_generation, self.sequence)
            header = encode_var(self.sequence) + bytes([128]) + encode_var(0)
            if self.sends_lossy_fragments:
                encoded = encode_frame(INPUT_REPORT, header + report)
                frames += [(FRAGMENT, f) for f in split_frame(self.sequence, encoded, 3)[1:]]
            else:
                frames.append((INPUT_REPORT, header + report))
        if loss_permille := self.reported_loss_permille:
            frames.append((FEEDBACK, encode_var(0) + encode_var(loss_permille) + bytes(2)))
        self.session.send(frames)

    def handle_frame(self, kind: int, frame: Reader) -> None:
        if kind == STATE:
            self.handle_state(frame)
        elif kind == INPUT_ACK:
            _slot, _sequence = frame.read_number("B"), frame.read_var()
            local_input = self.local_input
            _epoch, received_sequence = frame.read_var(), frame.read_var()
            local_input.received_sequence = max(local_input.received_sequence, received_sequence)
        elif kind == STREAM_ACK:
            self.acked_offset = max(self.acked_offset, frame.read_number("I"))
        elif kind == STREAM:
            duplicate_size = self.received_offset - frame.read_number("I")
            if duplicate_size < 0:
                return
            self.incoming += frame.remaining[duplicate_size:]
            self.received_offset += len(frame.remaining[duplicate_size:])
            while end := find_record_end(self.incoming):
                message, self.incoming = Reader(self.incoming[2:end]), self.incoming[end:]
                self.handle_message(message.read_number("B"), message)

    def handle_message(self, kind: int, message: Reader) -> None:
        if kind == JOIN_ACCEPT:
            self.handle_join_accept(message)
        elif kind == CLOSED:
            raise Closed(message.read_number("B"))
        elif kind == ROSTER:
            _epoch, _round, self.roster_generation, _incarnation = (
                message.read_var() for _ in range(4)
            )
            _master, _flags, count = message.read_numbers("BBB")
            self.names = {}
            for _ in range(count):
                member_index = message.read_number("B")
                _id, _incarnation = message.read_var(), message.read_var()
                _flags, self.names[member_index] = message.read_number("B"), message.read_text()
                message.read_extensions()
        elif kind == KEYFRAME:
            generation, round_ = message.read_var(), message.read_var()
            tick = message.read_number("I")
            _last_known_player_id, state = message.read_var(), message.read_span()
            is_later_tick = generation == self.generation and is_after(tick, self.tick)
            if generation > self.generation or is_later_tick:
                self.generation, self.round, self.states = generation, round_, {}
                self.store_state("keyframe", tick, state)

    def handle_join_accept(self, message: Reader) -> None:
        self.room_id, self.player_id = message.read_number("Q"), message.read_var()
        self.member_index, self.code = message.read_number("B"), message.read_text()
        _host, _port, self.game = message.read_text(), message.read_number("H"), message.read_text()
        _, players, _, _, _, player_size, common_size, _, _, _, _ = message.read_numbers("5B2H3IB")
        private_size = Reader(message.read_extensions().get(PRIVATE_BYTES_TAG, b"\0")).read_var()
        self.dimensions = players, player_size, common_size
        self.public_size = players * player_size + common_size
        self.private_rows_size = players * (OWNER_ID_BYTES + private_size) if private_size else 0
        layout = Reader(message.read_span())
        self.player_variables = read_variables(layout)
        self.common_variables = read_variables(layout)
        _input_variables = read_variables(layout)
        self.private_variables = read_variables(layout) if layout.remaining else []
        self.columns = list_state_columns(
            players, player_size, self.player_variables, self.common_variables
        )
        self.is_joined = True

    def handle_state(self, frame: Reader) -> None:
        generation, flags = frame.read_numbers("BB")
        baseline_distance = flags & 63
        if baseline_distance:
            tick = (self.tick + (frame.read_number("H") - self.tick) % 2**16) % 2**32
        else:
            tick = frame.read_number("I")
        if flags & 128:
            frame.read_var()
        has_runs, input_tick_count = divmod(frame.read_number("B") if flags & 64 else 0, 128)
        frame.read_bytes(2 * input_tick_count)
        runs = Reader(frame.read_span() if has_runs else b"")
        if not self.states or generation != self.generation % 256 or not is_after(tick, self.tick):
            return
        if not baseline_distance:
            rows = apply_private_data(bytes(self.private_rows_size), runs)
            self.store_state("full", tick, frame.remaining + rows)
            return
        decoder = DeltaDecoder(self.columns, frame.remaining, baseline_distance)
        ticks = [(tick - age) % 2**32 for age in decoder.get_baseline_ages()]
        if all(t in self.states for t in ticks):
            public = decoder.decode([self.states[t][: self.public_size] for t in ticks])
            rows = apply_private_data(self.states[ticks[0]][self.public_size :], runs)
            self.store_state("delta", tick, public + rows)

    def store_state(self, kind: str, tick: int, state: bytes) -> None:
        self.states = {t: s for t, s in self.states.items() if (tick - t) % 2**32 < 64}
        self.tick, self.states[tick] = tick, state
        self.received[kind] += 1
        self.on_state()
