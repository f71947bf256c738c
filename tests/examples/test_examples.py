"""Tests circles, the demo and the guide's programs against their documentation."""

import re
import signal
import textwrap
import unittest
from pathlib import Path

from programs import ROOT, Program, ProgramTest, make_network

ROOM = "127.0.0.1/walk"


class Demo(ProgramTest):
    def test_demo_passes_when_master_and_relay_are_killed(self) -> None:
        demo = self.start("circles-demo")
        self.assertEqual(demo.wait(), 0, demo.output)
        demo.expect(r"kill -9 \d+: \w+, the master")
        demo.expect(r"kill -9 \d+: the relay")

    def test_killed_demo_leaves_no_process_or_directory(self) -> None:
        demo = self.start("circles-demo")
        demo.expect("ok: four processes")
        pid = demo.process.pid
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        commands = "".join(Path(f"/proc/{child}/cmdline").read_text() for child in children)
        directory = Path(re.findall(r"/tmp/baton-demo-\w+", commands)[0])
        self.assertTrue(directory.exists())
        demo.kill()
        self.wait_until(lambda: not directory.exists() and not any(map(is_running, children)))


def is_running(pid: str) -> bool:
    try:
        return bool(Path(f"/proc/{pid}/cmdline").read_bytes())
    except OSError:
        return False


class Circles(ProgramTest):
    def test_join_without_url_discovers_lan_host(self) -> None:
        host = self.start("circles host --name Ada")
        host.expect(r"Invite: baton://192\.168\.77\.1:")
        guest = self.start("circles join --name Bram", on_other_host=True)
        host.expect("Bram: Ready for round 1")
        guest.expect("The match started")

        late = self.start("circles join --name \x1b[2JCleo", on_other_host=True)
        late.expect("The match started")
        host.expect(r"^\?\[2JCleo joined")

        host.process.send_signal(signal.SIGTERM)
        self.assertEqual([host.wait(), guest.wait(), late.wait()], [0, 1, 1])

    def test_terminal_keys_send_chat_start_round_and_forfeit(self) -> None:
        self.start_relay()
        host = self.start(f"circles host {ROOM} --name Ada")
        host.expect("Ada joined")
        player = self.start(f"circles join {ROOM} --name Bram", terminal=True)
        player.expect("Lobby")
        player.type("tgrüßé\x7fe\n\n")
        host.expect("Bram: grüße$")
        host.expect("The match started")
        player.expect("give up")
        player.type("x")
        host.expect("Bram is out")
        player.type("q")
        self.assertEqual(player.wait(), 0)
        host.expect(r"Bram left\nBot 2 joined")

    def test_invalid_ticket_file_is_rejected_and_unchanged(self) -> None:
        (self.directory / "notes").write_text("mine")
        self.assertEqual(self.start(f"circles join {ROOM} --ticket notes").wait(), 2)
        self.assertEqual((self.directory / "notes").read_text(), "mine")


class Guide(ProgramTest):
    def start_pair(self, name: str, player_pattern: str = "x=") -> tuple[Program, Program]:
        self.start_relay()
        host = self.start(f"guide/{name} host {ROOM}")
        host.expect(rf"\[{player_pattern}")
        guest = self.start(f"guide/{name} join {ROOM}")
        host.expect(rf"\]\[{player_pattern}")
        guest.expect(rf"\]\[{player_pattern}")
        return host, guest

    def test_single_moves_player_on_key_press(self) -> None:
        game = self.start("guide/single")
        game.type("d")
        game.expect(r"\[x=3\]")
        self.assertEqual(game.quit(), 0)

    def test_multi_replicates_movement_in_both_directions(self) -> None:
        host, guest = self.start_pair("multi")
        guest.type("d")
        host.expect(r"\[x=0\]\[x=[1-9]")
        host.type("a")
        guest.expect(r"\[x=-\d+\]\[x=[1-9]")
        self.assertEqual([host.quit(), guest.wait()], [0, 1])

    def test_hitscan_hits_running_player_where_it_is_drawn(self) -> None:
        host, guest = self.start_pair("hitscan")
        host.type("d")
        guest.expect(r"^\[x=[1-9]\d\d ")
        guest.type("fF")
        guest.expect(r"hits=0\]\[x=0 hits=1\]")

    def test_projectiles_appear_without_master_and_sound_once(self) -> None:
        host, guest = self.start_pair("projectiles", player_pattern="")
        guest.type("fF")
        host.expect(r"^\[\]\[ball=")
        guest.expect(r"ball=\d+ \]\n\[\]\[\]")
        self.assertEqual(guest.output.count("whoosh"), 1)
        host.process.send_signal(signal.SIGSTOP)
        guest.type("fF")
        guest.expect(r"^\[\]\[ball=")

    def test_platforms_draw_riders_at_fixed_position(self) -> None:
        _, guest = self.start_pair("platforms")
        guest.expect(r"platform=11\d$")
        guest.expect(r"^\[x=-?0\]\[x=\S+\] platform=[4-7]\d$")

    def test_lobby_adds_bot_and_starts_rematch(self) -> None:
        host, guest = self.start_pair("lobby")
        for number in (1, 2):
            host.type("r")
            guest.type("r")
            guest.expect(rf"^round {number} \[x=100\]\[x=100\]\[bot x=1\d\d\]")
            guest.expect(f"^lobby {number}")
            host.expect(f"^lobby {number}")

    def test_map_is_complete_before_player_spawns(self) -> None:
        _, guest = self.start_pair("map")
        guest.match_offset = 0
        first_spawned = guest.expect(r"^(.*)\[x=100\]\[x=100\]")
        self.assertEqual(first_spawned[1], f"map {sum(i % 251 for i in range(100000))} ")

    def test_cards_deals_distinct_hands(self) -> None:
        cards: list[str] = []
        for player in self.start_pair("cards"):
            player.match_offset = 0
            cards += player.expect(r"hand ((\d+ ){5})")[1].split()
        self.assertEqual(len(set(cards)), 10)

    def test_survive_migrates_on_handover_exit_and_kill(self) -> None:
        host, guest = self.start_pair("survive")
        third = self.start(f"guide/survive join {ROOM}")
        third.expect("x=")
        host.type("dD")
        third.expect(r"\[x=[1-9]")
        host.type("h")
        third.expect("^master 1 ")
        self.assertEqual(guest.quit(), 0)
        third.expect(r"^master 0 \[x=\d+\]\[bot ")
        host.kill()
        third.type("d")
        third.expect(r"^master 2 \[x=[1-9]\d*\]\[bot x=0\]\[x=[1-9]")

    def test_ticket_restores_slot_after_crash(self) -> None:
        self.start_pair("multi")
        player = self.start(f"guide/ticket {ROOM}")
        player.expect("x=")
        player.type("d")
        player.expect(r"\[x=[1-9]\d*\]$")
        player.kill()
        rejoined = self.start(f"guide/ticket {ROOM}")
        rejoined.expect(r"^\[x=0\]\[x=0\]\[x=[1-9]\d*\]$")
        self.assertEqual(rejoined.quit(), 0)
        self.assertFalse((self.directory / "walk.ticket").exists())

    def test_ticket_is_kept_while_relay_is_unreachable(self) -> None:
        ticket = self.directory / "walk.ticket"
        ticket.write_text(f"baton-ticket://127.0.0.1:9/ROOM#{'0' * 32}/01{'0' * 56}")
        guide = self.start(f"guide/ticket {ROOM}")
        circles = self.start(f"circles join {ROOM} --ticket walk.ticket")
        self.assertEqual((guide.wait(), circles.wait()), (1, 1))
        self.assertTrue(ticket.exists())

    def test_quick_puts_players_in_one_room_with_properties(self) -> None:
        self.start_relay()
        relay = ROOM.split("/")[0]
        self.start(f"guide/quick {relay} fox").expect(r"^meadow \(red fox\)")
        self.start(f"guide/quick {relay} owl").expect(r"^meadow \(red fox\) \(blue owl\)")

    def test_offline_moves_player_without_relay_address(self) -> None:
        game = self.start("guide/offline")
        game.expect(r"\[x=0\]")
        game.type("d")
        game.expect(r"\[x=[1-9]")
        self.assertEqual(game.quit(), 0)

    def test_match_in_virtual_time_counts_every_press(self) -> None:
        test = self.start("guide/test_match")
        test.expect("^passed")
        self.assertEqual(test.wait(), 0)

    def test_lan_host_is_listed_and_joinable(self) -> None:
        host = self.start("guide/lan host")
        invite = host.expect(r"(baton://\S+) ")[1]
        listed = self.start("guide/lan list", on_other_host=True).expect(r"1 of 4: (\S+)\n")[1]
        self.assertEqual(listed.split("/")[-1], invite.split("/")[-1])
        guest = self.start("guide/lan join", on_other_host=True)
        guest.expect(r"\]\[x=")
        self.assertEqual([host.quit(), guest.wait()], [0, 1])


class Docs(unittest.TestCase):
    def test_guide_code_blocks_match_last_linked_file(self) -> None:
        guide = (ROOT / "docs/guide.md").read_text()
        shown = set()
        for block in re.finditer(r"^```c\n(.*?)^```", guide, re.MULTILINE | re.DOTALL):
            source = ROOT / re.findall(r"\]\(\.\./(client/\S+\.[ch])\)", guide[: block.start()])[-1]
            shown.add(source)
            forms = [textwrap.indent(block[1], " " * depth) for depth in (0, 4)]
            self.assertTrue(any(form in source.read_text() for form in forms), block[1])
        chapters = (ROOT / "client/examples/guide").glob("*.c")
        self.assertLessEqual({path for path in chapters if "int main" in path.read_text()}, shown)

    def test_api_reference_lists_exactly_the_public_names(self) -> None:
        headers = "".join(path.read_text() for path in ROOT.glob("*/include/*.h"))
        public = r"\b(?:baton|BATON)_\w*[^\W_]\b"
        names = set(re.findall(public, headers))
        for number in re.findall(r"^BATON_DEFINE_NUMBER\((\w+)", headers, re.MULTILINE):
            names |= {f"baton_read_{number}", f"baton_write_{number}"}
        internal = r"\w+_H|BATON_(API|BUILD_DLL|BYTES_\w+|DEFINE_NUMBER|SIZEOF)"
        names = {name for name in names if not re.fullmatch(internal, name)}
        reference = (ROOT / "docs/api.md").read_text()
        self.assertEqual(set(re.findall(public, reference)), names)
        structs = " ".join(re.findall(r"^typedef struct \w+ \{(.*?)^\}", headers, re.M | re.DOTALL))
        fields = re.findall(r"(\w+)(?:\[.*?\])?[;,]", re.sub(r"/\*.*?\*/", "", structs))
        quoted = re.findall(r"\w+", " ".join(re.findall(r"`([^`]*)`", reference)))
        self.assertEqual(set(fields) - set(quoted), set())


if __name__ == "__main__":
    make_network()
    unittest.main()
