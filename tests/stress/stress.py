"""Floods and churns a private batond, in a network namespace with only loopback."""

import argparse
import json
import os
import random
import resource
import selectors
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PORT = 24816
ROOMS, PLAYERS = 16, 16
FLOOD_PER_S, FLOOD_SECONDS, IDLE_CONNECTIONS, JOINS_PER_S = 50_000, 30, 2000, 2
CHURN_PER_S, WARM_UP_SECONDS, METRIC_TIMEOUT_SECONDS = 100, 10, 15
MIN_RATE_RATIO, MIN_STATE_RATIO, MAX_JOIN_MS, MAX_GROWTH_KIB = 0.95, 0.99, 2000, 512

# Each loopback address counts as a separate machine, and all legitimate members share one.
SETTINGS = """
[relay]
listen = 127.0.0.1
key_file = key
control_socket = control
[log]
level = warning
[web]
enabled = {webrtc}
listen = {websocket}
[limits]
limit_loopback = yes
sessions_per_address = 1000
rooms_per_address = 1000
handshakes_per_address_per_second = {handshakes}
"""

UPGRADE_REQUEST = (
    b"GET /baton HTTP/1.1\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    b"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Version: 13\r\n"
    b"Sec-WebSocket-Protocol: baton\r\n\r\n"
)
MASKED_PING, MASKED_BINARY_HEADER = b"\x89\x80\0\0\0\0", b"\x82\xc0\0\0\0\0"


class Runner:
    def __init__(self, build: Path, directory: Path) -> None:
        self.build, self.directory = build, directory
        self.passed = True
        # A real relay shares no core with its clients.
        self.relay_core, *client_cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, client_cores)

    @contextmanager
    def start(self, program: str, *arguments: object) -> Iterator[subprocess.Popen[bytes]]:
        command = [str(self.build / program), *map(str, arguments)]
        # Linux schedules CPU time per session, so the flooder cannot starve the players.
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            try:
                yield process
            finally:
                process.kill()

    @contextmanager
    def start_relay(self, handshakes: int, web: bool = False) -> Iterator[None]:
        settings = SETTINGS.format(
            handshakes=handshakes,
            webrtc="yes" if web else "no",
            websocket=f"127.0.0.1:{PORT}" if web else "off",
        )
        (self.directory / "batond.ini").write_text(settings)
        (self.directory / "control").unlink(missing_ok=True)
        with self.start("batond", "--config", self.directory / "batond.ini") as relay:
            os.sched_setaffinity(relay.pid, {self.relay_core})
            self.proc = Path(f"/proc/{relay.pid}")
            while not (self.directory / "control").exists() and relay.poll() is None:
                time.sleep(0.01)
            yield

    def get_metrics(self) -> Any:
        with self.start(
            "batonctl", "--socket", self.directory / "control", "--json", "metrics"
        ) as ctl:
            return json.loads(ctl.communicate()[0])["metrics"]

    def wait_for_metric(self, name: str, value: int) -> None:
        deadline = time.monotonic() + METRIC_TIMEOUT_SECONDS
        while self.get_metrics()[name] != value:
            if time.monotonic() > deadline:
                sys.exit(f"{name} did not reach {value}")
            time.sleep(0.1)

    def get_memory_kib(self) -> int:
        return int((self.proc / "status").read_text().split("RssAnon:")[1].split()[0])

    def count_descriptors(self) -> int:
        return len(list((self.proc / "fd").iterdir()))

    def report_result(self, label: str, value: object, passed: bool = True) -> None:
        print(f"  {label:38}{value}{'' if passed else '   FAILED'}", flush=True)
        self.passed &= passed


def is_closed(connection: socket.socket) -> bool:
    try:
        while connection.recv(4096):
            pass
    except OSError as error:
        return not isinstance(error, BlockingIOError)
    return True


class IdleConnections:
    """TCP connections that never join. Those that the relay closes reopen twice a second."""

    def __init__(self, web: bool) -> None:
        self.web, self.random = web, random.Random(1)
        self.open = selectors.DefaultSelector()
        self.opened_count = 0

    def make_websocket_input(self) -> bytes:
        """Returns an incomplete request, or an upgrade followed by pings, packets or junk."""
        return self.random.choice(
            [
                UPGRADE_REQUEST[:-2],
                UPGRADE_REQUEST + MASKED_PING * 100,
                UPGRADE_REQUEST + (MASKED_BINARY_HEADER + self.random.randbytes(64)) * 20,
                UPGRADE_REQUEST + self.random.randbytes(256),
            ]
        )

    def maintain_for(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for key, _ in self.open.select(0):
                if is_closed(key.data):
                    self.open.unregister(key.fd).data.close()
            while len(self.open.get_map()) < IDLE_CONNECTIONS:
                connection = socket.socket()
                connection.setblocking(False)
                connection.bind((f"127.2.0.{1 + self.opened_count % 64}", 0))
                connection.connect_ex(("127.0.0.1", PORT))
                if self.web:
                    with suppress(OSError):
                        connection.send(self.make_websocket_input())
                self.open.register(connection, selectors.EVENT_READ, connection)
                self.opened_count += 1
            time.sleep(0.5)


def count_overflows() -> int:
    lines = Path("/proc/net/snmp").read_text().splitlines()
    names, counts = (line.split() for line in lines if line.startswith("Udp:"))
    return int(counts[names.index("RcvbufErrors")])


def read_numbers(process: subprocess.Popen[bytes]) -> list[int]:
    output = process.communicate()[0]
    if process.returncode:
        sys.exit(f"{process.args!r} failed")
    return [int(word) for word in output.split()]


def run_flood(runner: Runner, web: bool) -> None:
    print(f"{ROOMS} rooms of {PLAYERS} under a {'browser ' if web else ''}flood for {FLOOD_SECONDS} s")
    flood_program = "stress/web_flood" if web else "stress/flood"
    match = f"--rooms={ROOMS}", f"--players={PLAYERS}", f"--seconds={FLOOD_SECONDS}", "--json"
    with runner.start_relay(handshakes=100, web=web), runner.start(
        "baton", "bots", "127.0.0.1", *match
    ) as bots:
        runner.wait_for_metric("baton_sessions", ROOMS * PLAYERS)
        before, idle = runner.get_metrics(), IdleConnections(web)
        with (
            runner.start(flood_program, FLOOD_PER_S, FLOOD_SECONDS) as flooder,
            runner.start("stress/churn", JOINS_PER_S, FLOOD_SECONDS) as joiners,
            runner.start("stress/probe", FLOOD_SECONDS - 1) as probe,
        ):
            idle.maintain_for(FLOOD_SECONDS / 2)
            midway_kib = runner.get_memory_kib()
            idle.maintain_for(FLOOD_SECONDS / 2 - 1)
            last_kib = runner.get_memory_kib()
            [sent], [join_count, slowest_ms] = read_numbers(flooder), read_numbers(joiners)
            expected, arrived = read_numbers(probe)
        cpu = (
            runner.get_metrics()["process_cpu_seconds_total"] - before["process_cpu_seconds_total"]
        )
        bot_report = json.loads(bots.communicate()[0])

    rate = sent // FLOOD_SECONDS
    runner.report_result("datagrams per second", rate, rate >= MIN_RATE_RATIO * FLOOD_PER_S)
    runner.report_result("idle TCP connections made", idle.opened_count)
    runner.report_result("the relay's share of a core", f"{cpu / FLOOD_SECONDS:.0%}")
    runner.report_result("receive buffer overflows", count_overflows())
    runner.report_result(
        "players dropped", bot_report["players_dropped"], not bot_report["players_dropped"]
    )
    runner.report_result("bot checks passed", bot_report["ok"], bot_report["ok"])
    runner.report_result(
        "probe states expected and received",
        (expected, arrived),
        arrived >= MIN_STATE_RATIO * expected,
    )
    runner.report_result("longest gap between states, ms", bot_report["longest_gap_ms"])
    runner.report_result(
        f"slowest of {join_count} joins, ms", slowest_ms, slowest_ms <= MAX_JOIN_MS
    )
    runner.report_result(
        "KiB midway, and at the end",
        (midway_kib, last_kib),
        last_kib <= midway_kib + MAX_GROWTH_KIB,
    )


def run_churn(runner: Runner, seconds: int) -> None:
    def run_and_drain(duration: int) -> tuple[int, int, int]:
        with runner.start("stress/churn", CHURN_PER_S, duration) as members:
            join_count, _ = read_numbers(members)
        for name in "baton_sessions", "baton_rooms", "baton_handshakes", "baton_connections":
            runner.wait_for_metric(name, 0)
        return join_count, runner.get_memory_kib(), runner.count_descriptors()

    print(f"Joins and leaves for {seconds} s, after {WARM_UP_SECONDS} s for a baseline")
    with runner.start_relay(handshakes=10 * CHURN_PER_S):
        _, first_kib, first_open = run_and_drain(WARM_UP_SECONDS)
        join_count, last_kib, last_open = run_and_drain(seconds)
    runner.report_result(
        "joins and leaves", join_count, join_count >= MIN_RATE_RATIO * CHURN_PER_S * seconds
    )
    runner.report_result(
        "KiB before and after", (first_kib, last_kib), last_kib <= first_kib + MAX_GROWTH_KIB
    )
    runner.report_result(
        "descriptors before and after", (first_open, last_open), last_open <= first_open
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["flood", "web", "churn"])
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("--churn-seconds", type=int, default=600)
    arguments = parser.parse_args()
    if subprocess.check_output(["ip", "-o", "link", "show", "up"]):
        sys.exit("Run this under `unshare -rn`, as `make stress` does.")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
    with tempfile.TemporaryDirectory(dir="/dev/shm") as directory:
        runner = Runner(arguments.build, Path(directory))
        if arguments.part == "churn":
            run_churn(runner, arguments.churn_seconds)
        else:
            run_flood(runner, web=arguments.part == "web")
    sys.exit(0 if runner.passed else 1)


if __name__ == "__main__":
    main()
