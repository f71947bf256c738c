"""Runs relays on one core and players on another, over loopback, and validates the results."""

import json
import lzma
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

Report = dict[str, Any]

RELAY_CORE, PLAYERS_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
START_TIMEOUT_S = 10
MIN_DELIVERY_RATIO = 0.97
MIN_DELIVERY_RATIO_UNDER_LOAD = 0.8  # the players miss frames when their core is busy


class BenchmarkError(Exception):
    """A run whose measurements are invalid."""


class DeliveryError(BenchmarkError):
    """Too few states arrived, as when the machine pauses a process."""


@dataclass(frozen=True)
class Load:
    """The options of one run of play.c."""

    game: str = "arena"
    recording: str = ""
    rooms: int = 32
    probes: int = 0
    players: int = 16
    spectators: int = 0
    rate: int = 60
    idle_rooms: int = 0
    warm_up: float = 0.5
    seconds: float = 1
    delay: int = 0
    loss: float = 0
    messages: int = 0
    transfer: int = 0
    tcp: bool = False
    ipv6: bool = False
    synchronised: bool = False
    reliable_presses: bool = False
    churn: bool = False

    def to_arguments(self) -> list[str]:
        named = {"--" + name.replace("_", "-"): value for name, value in vars(self).items()}
        return [n if value is True else f"{n}={value}" for n, value in named.items() if value]


@dataclass(frozen=True)
class Trace:
    """Recorded play, unpacked for recording.c."""

    prefix: str
    players: int
    rate: int
    has_precisions: bool


@dataclass
class Relay:
    process: subprocess.Popen[str]
    ports: str
    arguments: list[str] = field(default_factory=list)  # for play.c

    def get_cpu_ns(self) -> int:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks)

    def set_realtime_priority(self) -> None:
        """Any other task on the relay's core would stall it and dominate the tail latency."""
        try:
            os.sched_setscheduler(self.process.pid, os.SCHED_FIFO, os.sched_param(1))
        except PermissionError:
            warnings.warn("without real-time priority, scheduling dominates the tail latency")

    def get_memory_kib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("RssAnon:")[1].split()[0])


def find_free_port() -> int:
    """Free for TCP and for UDP, where the players hold hundreds of ephemeral ports."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as tcp:
            with socket.socket(type=socket.SOCK_DGRAM) as udp, suppress(OSError):
                udp.bind(tcp.getsockname())
                return int(udp.getsockname()[1])


def read_line(process: subprocess.Popen[str]) -> str:
    line = process.stdout.readline() if process.stdout else ""
    if not line:
        raise BenchmarkError(f"{process.args!r} exited without output")
    return line.strip()


def wait_until_playing(bots: subprocess.Popen[str]) -> None:
    if not (bots.stderr and bots.stderr.readline().startswith("Playing")):
        raise BenchmarkError("the bots did not join")


def read_gap_ms(bots: subprocess.Popen[str], min_changes: int) -> float:
    report = json.loads(read_line(bots))
    if not report["ok"] or report["master_changes"] < min_changes:
        raise BenchmarkError(f"the bots failed, or master_changes is below {min_changes}: {report}")
    return float(report["longest_gap_ms"])


class Runner:
    def __init__(self, build: Path, released_build: Path | None, traces: Path | None) -> None:
        self.build, self.released_build = build, released_build
        # On tmpfs, like the systemd service's room records.
        self.directory = tempfile.TemporaryDirectory(dir="/dev/shm", prefix="baton-bench-")
        layouts = sorted(traces.glob("*.layout")) if traces else []
        self.traces = {layout.stem: self.unpack_trace(layout) for layout in layouts}
        self.port, self.metrics_port = find_free_port(), find_free_port()
        self.control_socket = f"{self.directory.name}/control"
        self.config = Path(self.directory.name, "batond.ini")
        self.config.write_text(
            f"[relay]\nlisten = 127.0.0.1, ::1\nport = {self.port}\n"
            f"key_file = {self.directory.name}/state/key\ncontrol_socket = {self.control_socket}\n"
            f"[metrics]\nlisten = 127.0.0.1:{self.metrics_port}\n[log]\nlevel = error\n"
            "[limits]\nrooms = 20000\nsessions = 50000\nhandshakes_per_second = 100000\n"
        )
        max_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (max_files, max_files))
        os.sched_setaffinity(0, {PLAYERS_CORE})

    def unpack_trace(self, layout: Path) -> Trace:
        prefix = Path(self.directory.name, layout.stem)
        text = layout.read_text()
        Path(f"{prefix}.layout").write_text(text)
        states = lzma.decompress(layout.with_suffix(".states.xz").read_bytes())
        Path(f"{prefix}.states").write_bytes(states)
        heading, *variables = map(str.split, text.strip().splitlines())
        has_precisions = any(words[-1] != "-" for words in variables)
        return Trace(str(prefix), int(heading[1]), int(heading[3]), has_precisions)

    def get_program(self, kind: str, name: str) -> Path:
        build = self.released_build if kind == "released" and self.released_build else self.build
        return build.absolute() / name

    def run_simulation(self, program: str, **variables: str) -> Report:
        command = [self.build / "bench" / program]
        environment = {**os.environ, "CK_VERBOSITY": "minimal", "CK_FORK": "no", **variables}
        process = subprocess.run(command, env=environment, capture_output=True, text=True)
        if process.returncode != 0:
            raise BenchmarkError(f"{program} failed: {process.stdout}{process.stderr}")
        report: Report = json.loads(process.stdout.splitlines()[1])  # after Check's heading
        return report

    @contextmanager
    def start(
        self, program: str | Path, *arguments: object, core: int = PLAYERS_CORE, quiet: bool = False
    ) -> Iterator[subprocess.Popen[str]]:
        command = ["taskset", "-c", str(core), str(self.build / program), *map(str, arguments)]
        errors = subprocess.PIPE if quiet else None
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True) as process:
            try:
                yield process
            finally:
                process.kill()

    def prevent_idle_core(self) -> AbstractContextManager[subprocess.Popen[str]]:
        """Spins on the relay's core at idle priority, so that a wake-up never resumes a halted
        core. In a virtual machine that costs more than all of the relay's own code."""
        spin = "--idle", 0, "sh", "-c", "while :; do :; done"
        return self.start("/usr/bin/chrt", *spin, core=RELAY_CORE)

    def is_listening(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(self.control_socket) == 0

    @contextmanager
    def start_batond(self, keep_rooms: bool = False, kind: str = "baton") -> Iterator[Relay]:
        state = Path(self.directory.name, "state")
        state.mkdir(exist_ok=True)
        for file in [] if keep_rooms else state.rglob("*"):
            if file.is_file() and file.name != "key":
                file.unlink()
        batond = self.get_program(kind, "batond")
        with self.start(batond, "--config", self.config, core=RELAY_CORE) as process:
            deadline = time.monotonic() + START_TIMEOUT_S
            while not self.is_listening():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise BenchmarkError("batond did not start")
                time.sleep(0.01)
            yield Relay(process, str(self.port))

    @contextmanager
    def start_relay(self, kind: str, load: Load) -> Iterator[Relay]:
        """`kind` is baton, released, embedded, enet (a host per room) or enet-shared (just one)."""
        if kind in ("baton", "released"):
            with self.start_batond(kind=kind) as relay:
                yield relay
        elif kind == "embedded":
            with self.start("bench/embedded-relay", core=RELAY_CORE) as process:
                port, url = read_line(process).split()
                yield Relay(process, port, [f"--host-url={url}"])
        else:
            hosts = 1 if kind == "enet-shared" else load.rooms
            member_count = load.players + load.spectators
            with self.start(
                "bench/enet-relay", hosts, load.rooms, member_count, core=RELAY_CORE
            ) as process:
                yield Relay(process, read_line(process), ["--library=enet"])

    def run_load(
        self, kind: str, load: Load, background_task: Callable[[], None] | None = None
    ) -> Report:
        """One run on a fresh relay. Calls `background_task` in a loop while measuring."""
        if kind.startswith("enet"):  # only UDP over IPv4, and no synchronised rooms
            load = replace(load, tcp=False, ipv6=False, synchronised=False)
        try:
            with self.start_relay(kind, load) as relay:
                return self.run_load_on(relay, kind, load, background_task)
        except DeliveryError as error:
            print(f"Repeating once: {str(error).splitlines()[0]}", file=sys.stderr)
        with self.start_relay(kind, load) as relay:
            return self.run_load_on(relay, kind, load, background_task)

    def run_load_on(
        self, relay: Relay, kind: str, load: Load, background_task: Callable[[], None] | None = None
    ) -> Report:
        program = self.get_program(kind, "bench/play-traced" if load.loss else "bench/play")
        if load.probes:
            relay.set_realtime_priority()
        before_kib = relay.get_memory_kib()
        arguments = [*load.to_arguments(), *relay.arguments, f"--relay-pid={relay.process.pid}"]
        with self.start(program, *arguments, relay.ports) as process:
            read_line(process)
            end = time.monotonic() + load.seconds
            while background_task and time.monotonic() < end:
                background_task()
            report: Report = json.loads(read_line(process))
            report["memory_kib"] = relay.get_memory_kib() - before_kib
        is_core_busy = load.idle_rooms > 1000 or load.transfer
        check_delivery(
            kind,
            load,
            report,
            MIN_DELIVERY_RATIO_UNDER_LOAD if is_core_busy else MIN_DELIVERY_RATIO,
        )
        return report

    def start_bots(
        self, room: str, *arguments: object
    ) -> AbstractContextManager[subprocess.Popen[str]]:
        url = f"127.0.0.1:{self.port}/{room}"
        return self.start("baton", "bots", url, "--json", *arguments, quiet=True)


def check_delivery(kind: str, load: Load, report: Report, min_ratio: float) -> None:
    ticks = 0 if load.churn else load.rooms * load.rate * report["wall_ns"] / 1e9
    states = ticks * (load.players - 1 + load.spectators) * (1 - load.loss) ** 2
    may_lose_presses = kind.startswith("enet") and not load.reliable_presses
    presses = report["presses_sent"] * (MIN_DELIVERY_RATIO if may_lose_presses else 1)
    errors = {
        "a state was wrong": report["states_wrong"] > 0,
        "presses were lost": report["presses_seen"] < presses,
        "messages were lost": report["messages_seen"] != report["messages_sent"],
    }
    for error, occurred in errors.items():
        if occurred:
            raise BenchmarkError(f"{kind}: {error}.\n{load}\n{report}")
    if report["states"] < states * min_ratio:
        raise DeliveryError(f"{kind}: too few states arrived. Is the machine busy?\n{load}\n{report}")
