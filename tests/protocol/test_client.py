"""The Python client plays in a C master's room on a real batond."""

import struct
import unittest

from client import FIRST_BUTTON, PLAY, RESUME, Closed, Player, Session
from delta import DeltaDecoder, list_state_columns
from formats import Reader, pack, read_variables
from programs import ProgramTest

PASSWORD = "sésame"
VERSION_DIFFERS, WRONG_PASSWORD, LEFT = 10, 19, 27


class RoomTest(ProgramTest):
    master_mode = "public"

    def setUp(self) -> None:
        super().setUp()
        self.start_relay()
        self.master = self.start(f"tests/protocol/master 127.0.0.1/Lion {PASSWORD} {self.master_mode}")
        port, fingerprint = self.master.expect(r":(\d+)/Lion#(\w{32})$").groups()
        self.relay = int(port), bytes.fromhex(fingerprint)
        self.player = Player("110N", "python")
        self.player.on_state = self.check_state

    def open_session(self, tcp: bool = False) -> Session:
        session = Session(*self.relay, tcp)
        self.addCleanup(session.socket.close)
        return session

    def check_state(self) -> None:
        players, common = self.player.unpack_state()
        if step := common["step"]:
            varying = [
                step * i * i * (1 if i % 2 else 65535) % 2**32 >> i % 11 for i in range(150)
            ]
            self.assertEqual(common["banner"], "golden")
            self.assertEqual(
                common["cells"], [i if i % 3 else varying[i] % 2**16 for i in range(150)]
            )
            waves = [abs((step * (i + 1)) % 400 - 200) - 100 for i in range(8)]
            orbits = struct.unpack("8f", struct.pack("8f", *(w * abs(w) / 7 for w in waves)))
            self.assertEqual(common["orbits"], list(orbits))
            self.assertEqual(common["grid"], [round(w * 16 / 7) / 16 for w in waves])
            self.assertEqual(common["speeds"], [orbits[0], *waves[1:]])
            self.assertEqual(common["distance"], step / 7)
            self.assertEqual(common["noise"], bytes(step * i * i // 8 % 256 for i in range(27)))
            self.assertEqual([p["wave"] for p in players], [step << 9 * s for s in range(3)])

    def expect_block(self, **values: object) -> None:
        player = self.player
        player.run_until(
            lambda: values.items() <= player.unpack_state()[0][player.member_index].items()
        )


class SecondImplementation(RoomTest):
    def play_match(self, tcp: bool) -> None:
        player, local_input = self.player, self.player.local_input
        player.join_room(self.open_session(tcp), password=PASSWORD)
        self.assertEqual((player.game, player.names), ("echo/1", {0: "master", 1: "python"}))

        local_input.key_events += [(9, True), (9, False), (300, True)]
        self.expect_block(presses=2, releases=1, last_key=300, holds_last_key=True)
        player.run_until(lambda: local_input.received_sequence == 3)
        local_input.mouse_x, local_input.mouse_y, local_input.motion_x = -5, 700, -70000
        local_input.last_axis, local_input.block = -32768, pack("H", 0xBEEF)
        local_input.key_events += [(FIRST_BUTTON + 1, True)]
        self.expect_block(presses=3, click={"x": -5, "y": 700}, motion=-70000)
        self.expect_block(axis=-32768, colour=0xBEEF)

        player.run_until(lambda: player.received["delta"] >= 30)
        player.sends_acks, full_count = False, player.received["full"]
        player.run_until(lambda: player.received["full"] > full_count)
        player.sends_acks = True

        player.join_room(self.open_session(not tcp), RESUME)
        local_input.key_events += [(4, True)]
        self.expect_block(presses=4, last_key=4)
        with self.assertRaisesRegex(Closed, f"^{LEFT}$"):
            player.leave()
        self.master.expect("^python left$")

    def test_client_plays_on_udp_and_resumes_on_tcp(self) -> None:
        self.play_match(tcp=False)

    def test_client_plays_on_tcp_and_resumes_on_udp(self) -> None:
        self.play_match(tcp=True)

    def test_relay_rejects_wrong_version_and_password_with_reason(self) -> None:
        with self.assertRaisesRegex(Closed, f"^{VERSION_DIFFERS}$"):
            Session(*self.relay, tcp=False, version=1)
        with self.assertRaisesRegex(Closed, f"^{WRONG_PASSWORD}$"):
            self.player.join_room(self.open_session(), password="sesame")


class PrivateBlocks(RoomTest):
    """Each state frame needs fragments, because most of the private block changes in each tick."""

    master_mode = "private"

    def check_state(self) -> None:
        super().check_state()
        step = self.player.unpack_state()[1]["step"]
        for slot, (owner_id, block) in enumerate(self.player.unpack_private_rows()):
            if slot != self.player.member_index or not owner_id:
                self.assertEqual((owner_id, any(block["cards"])), (0, False))
            elif any(block["cards"]):
                self.assertEqual(owner_id, self.player.player_id)
                expected = [(slot + i + step * (i % 500 >= 50)) % 256 for i in range(2000)]
                self.assertEqual(block["cards"], expected)
                self.player.received["private"] += 1

    def test_client_reads_only_its_own_block_from_fragments(self) -> None:
        player = self.player
        for tcp, join_mode in (False, PLAY), (True, RESUME):
            player.join_room(self.open_session(tcp), join_mode, PASSWORD)
            player.received.clear()
            player.run_until(lambda: min(player.received["private"], player.received["delta"]) > 20)
            self.assertTrue(player.session.reassembler.frames)

    def test_parity_recovers_lost_fragment_in_both_directions(self) -> None:
        player = self.player
        player.reported_loss_permille, player.sends_lossy_fragments = 100, True
        player.join_room(self.open_session(), password=PASSWORD)
        player.session.reassembler.dropped_index = 0
        player.received.clear()
        player.run_until(lambda: player.received["private"] > 20)
        player.local_input.key_events += [(9, True)]
        self.expect_block(presses=1, last_key=9)


class Document(unittest.TestCase):
    def test_documented_delta_example_decodes(self) -> None:
        def make_state(x: list[float], common: bytes) -> bytes:
            return b"".join(struct.pack("<fB", value, 30) for value in x) + common

        layout = Reader(b"\2x\0\x09\0a\0\1\0" b"\1b\0\x0d\0\3")
        columns = list_state_columns(4, 5, read_variables(layout), read_variables(layout))
        decoder = DeltaDecoder(columns, bytes.fromhex("fd 6d 0a 8a 21"), 2)
        self.assertEqual(decoder.get_baseline_ages(), [2, 4, 6])
        baselines = [make_state([x, 7, 1, 9], b"abc") for x in (3, 2, 1)]
        self.assertEqual(decoder.decode(baselines), make_state([4, 7, 0.5, 9], b"abd"))


if __name__ == "__main__":
    unittest.main()
