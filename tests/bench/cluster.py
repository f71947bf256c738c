"""Measures a cluster of relays on a real Redis: gaps, CPU, and the cost of a join."""

import json
import shutil
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from runner import (
    PLAYERS_CORE,
    RELAY_CORE,
    START_TIMEOUT_S,
    BenchmarkError,
    Load,
    Relay,
    Runner,
    find_free_port,
    read_gap_ms,
    read_line,
    wait_until_playing,
)
from table import Row

ROUNDS = 5
SETTLE_S = 2.2  # a new store grants no name for one lease
RENEWAL_S = 0.5
OPERATIONS_PER_RENEWAL = 3  # the lease, the sample of relays, and the bans


def wait_until(condition: Callable[[], bool], description: str) -> None:
    deadline = time.monotonic() + START_TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchmarkError(f"timed out waiting for {description}")
        time.sleep(0.02)


class Store:
    """A Redis server or Sentinel. Debian's redis-check-rdb is the server under another name."""

    def __init__(self, directory: Path, settings: str = "", *arguments: str) -> None:
        self.port = find_free_port()
        self.directory = directory / f"redis-{self.port}"
        self.directory.mkdir()
        program = self.directory / "redis-server"
        program.symlink_to(shutil.which("redis-check-rdb") or "redis-check-rdb")
        config = self.directory / "redis.conf"
        config.write_text(
            f'bind 127.0.0.1\nport {self.port}\ndir {self.directory}\nsave ""\n{settings}\n'
        )
        self.command = ["taskset", "-c", str(PLAYERS_CORE), str(program), str(config), *arguments]
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen(self.command, stdout=subprocess.DEVNULL)
        wait_until(lambda: "PONG" in self.run_command("PING"), "Redis to start")

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def run_command(self, *arguments: str) -> str:
        command = ["redis-cli", "-p", str(self.port), *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout

    def get_statistic(self, name: str) -> float:
        return float(self.run_command("INFO").split(f"\n{name}:")[1].split()[0])

    def get_cpu_s(self) -> float:
        return self.get_statistic("used_cpu_sys") + self.get_statistic("used_cpu_user")


class Cluster:
    """Relays on RELAY_CORE. The store shares the players' core."""

    def __init__(self, runner: Runner, stack: ExitStack, has_sentinel: bool) -> None:
        self.runner, self.stack = runner, stack
        self.directory = Path(runner.directory.name)
        self.relays: list[Relay] = []
        self.store = self.start_store("repl-diskless-sync-delay 0")
        self.url = f"redis://127.0.0.1:{self.store.port}"
        if has_sentinel:
            replica = self.start_store(f"replicaof 127.0.0.1 {self.store.port}")
            wait_until(lambda: "link_status:up" in replica.run_command("INFO"), "the replica")
            monitor = f"sentinel monitor baton 127.0.0.1 {self.store.port} 1\n"
            sentinel = self.start_store(
                monitor + "sentinel down-after-milliseconds baton 1000", "--sentinel"
            )
            self.url = f"redis+sentinel://127.0.0.1:{sentinel.port}/baton"

    def start_store(self, settings: str, *arguments: str) -> Store:
        store = Store(self.directory, settings, *arguments)
        self.stack.callback(store.kill)
        return store

    def add_relay(self) -> Relay:
        port = find_free_port()
        config = self.directory / f"{port}.ini"
        config.write_text(
            f"[relay]\nlisten = 127.0.0.1\nport = {port}\nkey_file = {self.directory}/cluster-key\n"
            f"control_socket = {self.directory}/{port}.socket\n[cluster]\nstore = {self.url}\n"
            "[log]\nlevel = error\n"
            "[limits]\nrooms = 20000\nsessions = 50000\nhandshakes_per_second = 100000\n"
        )
        process = self.runner.start("batond", "--config", config, core=RELAY_CORE, quiet=True)
        relay = Relay(self.stack.enter_context(process), str(port))
        self.relays.append(relay)
        wait_until(lambda: self.send_request(relay, "status").get("store") == "up", "the store")
        return relay

    def send_request(self, relay: Relay, command: str) -> Any:
        socket_path = f"{self.directory}/{relay.ports}.socket"
        arguments = [str(self.runner.build / "batonctl"), "--json", "-s", socket_path, command]
        return json.loads(subprocess.run(arguments, capture_output=True, check=False).stdout)

    def count_metric(self, name: str) -> int:
        reports = (self.send_request(relay, "metrics")["metrics"] for relay in self.relays)
        return sum(report[f"baton_store_{name}_total"] for report in reports)


@contextmanager
def start_cluster(runner: Runner, has_sentinel: bool = False) -> Iterator[Cluster]:
    """Yields a cluster of one relay, so that the first rooms all go to that one."""
    with ExitStack() as stack:
        cluster = Cluster(runner, stack, has_sentinel)
        cluster.add_relay()
        time.sleep(SETTLE_S)
        yield cluster


# ---- Gaps ----


def drain_relay(cluster: Cluster) -> None:
    cluster.send_request(cluster.relays[0], "drain")


def terminate_relay(cluster: Cluster) -> None:
    cluster.relays.pop(0).process.send_signal(signal.SIGTERM)


def kill_relay(cluster: Cluster) -> None:
    cluster.relays.pop(0).process.kill()


def restart_store_empty(cluster: Cluster) -> None:
    cluster.store.kill()
    time.sleep(1)
    cluster.store.start()


def kill_store(cluster: Cluster) -> None:
    cluster.store.kill()


def measure_gap_ms(runner: Runner, event: Callable[[Cluster], None], seconds: float) -> float:
    with start_cluster(runner, has_sentinel=event is kill_store) as cluster:
        url = f"127.0.0.1:{cluster.relays[0].ports}/gap"
        arguments = ["bots", url, "--json", "--rooms=32", f"--seconds={seconds}"]
        with runner.start("baton", *arguments, quiet=True) as bots:
            wait_until_playing(bots)
            others = [cluster.add_relay(), cluster.add_relay()]
            time.sleep(2 * RENEWAL_S)
            event(cluster)
            gap_ms = read_gap_ms(bots, 0)
        statuses = [cluster.send_request(relay, "status") for relay in others]
        resume_count = sum(status["resumes"] for status in statuses)
        is_store_event = event in (restart_store_empty, kill_store)
        if statuses[0]["store"] != "up" or (resume_count < 32 * 16) != is_store_event:
            raise BenchmarkError(f"{event.__name__} did not have its effect: {statuses}")
        return gap_ms


def measure_gaps(runner: Runner) -> Iterator[Row]:
    for name, event, seconds, max_value in (
        ("A relay is drained", drain_relay, 3, 500),
        ("A relay gets SIGTERM", terminate_relay, 3, 500),
        ("A relay is killed and stays down", kill_relay, 7, 5000),
        ("The store is killed and comes back empty", restart_store_empty, 5, 100),
        ("The store is killed and fails over", kill_store, 7, 100),
    ):
        gap_ms = measure_gap_ms(runner, event, seconds)
        yield Row(f"Gap: {name}", "ms", gap_ms, max_value=max_value)


# ---- CPU and joins ----


def measure_cpu(runner: Runner) -> Iterator[Row]:
    ratios = []
    for _ in range(ROUNDS):
        lone = runner.run_load("baton", Load())
        with start_cluster(runner) as cluster:
            clustered = runner.run_load_on(cluster.relays[0], "baton", Load())
        costs = [report["relay_cpu_ns"] / report["ticks"] for report in (clustered, lone)]
        ratios.append(100 * costs[0] / costs[1])
    yield Row("Relay CPU per room-tick, of a lone relay's", "%", median(ratios), max_value=105)


def measure_joins(runner: Runner, room_count: int) -> Iterator[Row]:
    """Members join and leave one room through a relay that does not own it."""
    load = Load(rooms=1, idle_rooms=room_count, churn=True, seconds=3)
    with start_cluster(runner) as cluster:
        owner = cluster.relays[0]
        entry = cluster.add_relay()
        cluster.send_request(entry, "drain")  # so that it only redirects
        time.sleep(2 * RENEWAL_S)
        arguments = [*load.to_arguments(), f"--relay-pid={owner.process.pid}", entry.ports]
        with runner.start("bench/play", *arguments) as process:
            read_line(process)
            start = time.monotonic(), cluster.count_metric("operations"), entry.get_cpu_ns()
            refresh_count = cluster.count_metric("refreshes")
            store_cpu_s = cluster.store.get_cpu_s()
            store_bytes = cluster.store.get_statistic("used_memory_dataset")
            report = json.loads(read_line(process))
            renewal_count = len(cluster.relays) * (time.monotonic() - start[0]) / RENEWAL_S
            operation_count = cluster.count_metric("operations") - start[1]
            refresh_count = cluster.count_metric("refreshes") - refresh_count
            store_cpu_s = cluster.store.get_cpu_s() - store_cpu_s
            entry_cpu_ns = entry.get_cpu_ns() - start[2]
    joins, rooms = report["joins"], f"{room_count} rooms"
    join_operation_count = operation_count - refresh_count - OPERATIONS_PER_RENEWAL * renewal_count
    yield Row(f"Joins a second, one at a time, {rooms}", "", joins * 1e9 / report["wall_ns"])
    yield Row(f"Store operations per join and leave, {rooms}", "", join_operation_count / joins)
    yield Row(f"Redirecting relay's CPU per join, {rooms}", "µs", entry_cpu_ns / joins / 1e3)
    yield Row(f"Store CPU per operation, {rooms}", "µs", store_cpu_s * 1e6 / operation_count)
    yield Row(f"Store memory per room, {rooms}", "KiB", store_bytes / room_count / 1024)


def measure_cluster(runner: Runner) -> Iterator[Row]:
    """A cluster on Redis; gaps and CPU with 32 full rooms"""
    yield from measure_gaps(runner)
    yield from measure_cpu(runner)
    for room_count in 1000, 10000:
        yield from measure_joins(runner, room_count)
