"""Runs the example programs in two network namespaces joined by a veth pair."""

import os
import re
import select
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BATON_BUILD", ROOT / "build"))
TIMEOUT_SECONDS = 60

NETWORK = """
mount -t tmpfs tmpfs /run
ip link set lo up
ip netns add other
ip link add near type veth peer name far netns other
ip address add 192.168.77.1/24 broadcast + dev near
ip link set near up
ip -n other address add 192.168.77.2/24 broadcast + dev far
ip -n other link set far up
ip -n other link set lo up
"""


def make_network() -> None:
    links = subprocess.check_output(["ip", "-o", "link", "show", "up"], text=True)
    if links:
        raise SystemExit("These tests broadcast. Run them under `unshare -rnm`, as `make` does.")
    subprocess.run(["sh", "-ec", NETWORK], check=True)


class Program:
    """A child process whose standard input is its keyboard."""

    def __init__(self, command: list[str], directory: Path, terminal: bool) -> None:
        self.keys, keyboard = os.openpty() if terminal else os.pipe()[::-1]
        self.screen, display = (os.dup(self.keys), os.dup(keyboard)) if terminal else os.pipe()
        self.process = subprocess.Popen(
            command,
            cwd=directory,
            stdin=keyboard,
            stdout=display,
            stderr=display,
            env=os.environ | {"TERM": "vt100", "LINES": "24", "COLUMNS": "80", "LC_ALL": "C.UTF-8"},
        )
        os.close(keyboard)
        os.close(display)
        self.output = ""
        self.match_offset = 0

    def type(self, keys: str) -> None:
        os.write(self.keys, keys.encode())

    def read(self, deadline: float) -> bool:
        if time.monotonic() > deadline:
            raise AssertionError(
                f"{self.process.args!r} timed out after this output:\n{self.output[-2000:]}"
            )
        if not select.select([self.screen], [], [], 1)[0]:
            return True
        try:
            data = os.read(self.screen, 1 << 16)
        except OSError:  # a pty reports EIO once the child has exited
            data = b""
        self.output += data.decode(errors="replace")
        return bool(data)

    def expect(self, pattern: str) -> re.Match[str]:
        """Waits for output that matches `pattern`, after the previous match."""
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (
            match := re.compile(pattern, re.MULTILINE).search(self.output, self.match_offset)
        ):
            if not self.read(deadline):
                raise AssertionError(f"no match for {pattern} in:\n{self.output[-2000:]}")
        self.match_offset = match.end()
        return match

    def wait(self) -> int:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self.read(deadline):
            pass
        return self.process.wait()

    def quit(self) -> int:
        """Closes standard input and returns the exit status."""
        with open(os.devnull, "wb") as null_device:
            os.dup2(null_device.fileno(), self.keys)
        return self.wait()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def start(self, line: str, on_other_host: bool = False, terminal: bool = False) -> Program:
        name, *arguments = line.split(" ")
        machine = ["nsenter", "--net=/run/netns/other"] if on_other_host else []
        program = Program([*machine, str(BUILD / name), *arguments], self.directory, terminal)
        self.addCleanup(program.kill)
        return program

    def start_relay(self) -> None:
        settings = self.directory / "batond.ini"
        settings.write_text(
            "[relay]\nlisten = 127.0.0.1\n"
            f"key_file = {self.directory}/key\ncontrol_socket = {self.directory}/control\n"
        )
        self.start(f"batond --config {settings}").expect("baton://")

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)
