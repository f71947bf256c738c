"""Runs batond and libbaton beside a relay on ENet, and prints the ratios."""

import argparse
import json
import os
import signal
import subprocess
import sys
import time
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product
from math import ceil
from pathlib import Path
from statistics import median

from cluster import measure_cluster
from runner import BenchmarkError, Load, Report, Runner, read_gap_ms, read_line, wait_until_playing
from table import Row, format_heading, format_row, render_chart

ROUNDS = 9
PATH_MS = 40  # one-way latency of a press: two links of 20 ms
TAKEOVER_MS = 3000
RTT_WARM_UP_S = 3  # for the RTT estimates of both libraries to converge
MAX_CPU_GROWTH = 1.1  # over the earlier release
ARENA_STATE_BYTES, ENET_FRAGMENT_BYTES, REFERENCE_HEADER_BYTES = 1152, 1372, 60

# Wire bytes per state: the floor, the aim, and the floor at 3% loss.
BYTES: dict[str, tuple[int | None, int | None, int | None]] = {
    "arena": (118, 90, 175),
    "quiet": (90, 70, None),
    "noise": (1216, None, None),
    "openarena": (325, 260, 425),
    "openarena, rounded": (180, 140, 260),
    "doom": (165, 130, 215),
    "ode": (610, 525, 705),
    "ode, rounded": (178, 150, 245),
}


def get_tick_us(report: Report) -> float:
    return float(report["relay_cpu_ns"] / report["ticks"] / 1e3)


def get_player_us(report: Report) -> float:
    return float(report["player_ns"] / report["player_frames"] / 1e3)


def get_master_us(report: Report) -> float:
    return float(report["master_ns"] / report["master_frames"] / 1e3)


def run_rounds(
    runner: Runner, loads: dict[str, Load], count: int = ROUNDS
) -> dict[str, list[Report]]:
    """Alternates between the relays, so that drift in machine speed affects all equally."""
    results = [
        {kind: runner.run_load(kind, load) for kind, load in loads.items()} for _ in range(count)
    ]
    return {kind: [result[kind] for result in results] for kind in loads}


def get_paired_median(
    runs: dict[str, list[Report]], kind: str, measure: Callable[[Report], float]
) -> float:
    """Baton's median times the median ratio within a round, which cancels the machine's drift."""
    own, other = list(map(measure, runs["baton"])), list(map(measure, runs[kind]))
    return median(own) * median(b / a for a, b in zip(own, other)) if all(own) else median(other)


def get_medians(
    runs: dict[str, list[Report]], measure: Callable[[Report], float]
) -> tuple[float, float]:
    return median(map(measure, runs["baton"])), get_paired_median(runs, "enet", measure)


def run_both(runner: Runner, load: Load, count: int = 1) -> dict[str, list[Report]]:
    return run_rounds(runner, {"baton": load, "enet": load}, count)


def get_state_bytes(report: Report) -> float:
    return float(report["bytes_down"] / report["states"])


def compare_cpu(runner: Runner, load: Load, count: int) -> dict[str, list[Report]]:
    """Runs `load` on both relays, and on the earlier release if there is one."""
    kinds = ["baton", "enet"] + ["released"] * bool(runner.released_build)
    return run_rounds(runner, {kind: load for kind in kinds}, count)


def make_relay_cpu_row(
    name: str, runs: dict[str, list[Report]], measure: Callable[[Report], float] = get_tick_us
) -> Row:
    row = Row(name, "µs", *get_medians(runs, measure))
    if "released" in runs:
        row.reference = get_paired_median(runs, "released", measure)
        row.max_value = row.reference * MAX_CPU_GROWTH
    return row


def measure_wire_bytes(runner: Runner) -> Iterator[Row]:
    """Bytes per state, at a round trip of 80 ms"""
    runs = run_both(runner, Load(rooms=4, delay=40, warm_up=1, seconds=4))
    baton_bytes, enet_bytes = get_medians(runs, get_state_bytes)
    yield Row("arena, on real sockets", "B", baton_bytes, enet_bytes, max_value=BYTES["arena"][0])
    up = get_medians(runs, lambda r: r["master_bytes_up"] / r["ticks"])
    yield Row("arena, from the master per tick", "B", *up)

    games = [(name, name, False) for name in ("arena", "quiet", "noise", "swarm")]
    for name, trace in runner.traces.items():
        games += [(name, trace.prefix, False)]
        games += [(f"{name}, rounded", trace.prefix, True)] * trace.has_precisions
    for name, recording, is_rounded in games:
        report = runner.run_simulation(
            "bytes", BENCH_RECORDING=recording, BENCH_ROUNDED=str(int(is_rounded))
        )
        state, delta = report["state"], min(report["field_delta"], report["zstd"], report["state"])
        enet = state + (enet_bytes - ARENA_STATE_BYTES) * ceil(state / ENET_FRAGMENT_BYTES)
        reference = delta + REFERENCE_HEADER_BYTES * ceil(delta / ARENA_STATE_BYTES)
        floor, aim, lossy_floor = BYTES.get(name, (None, None, None))
        row = Row(name, "B", report["no_loss"], enet, reference)
        yield replace(row, max_value=floor, aim_value=aim, charted=name in runner.traces)
        yield replace(row, measure=f"{name}, long run", baton=report["long_run"], aim_value=aim)
        yield replace(row, measure=f"{name}, 3% loss", baton=report["loss"], max_value=lossy_floor)


def measure_presses(runner: Runner) -> Iterator[Row]:
    """Presses over two links of 20 ms that each lose 5%"""

    def get_excess_latency_ms(report: Report) -> float:
        return float(report["press"]["p99"] / 1e3 - PATH_MS)

    def count_lost(report: Report) -> float:
        return float(report["presses_sent"] - report["presses_seen"])

    load = Load(
        rooms=16, delay=20, loss=0.05, warm_up=RTT_WARM_UP_S, seconds=12, reliable_presses=True
    )
    runs = run_both(runner, load)
    late = get_medians(runs, get_excess_latency_ms)
    yield Row("Press to master, p99 above the path", "ms", *late, max_value=20, charted=True)
    yield Row(
        f"Presses lost, of {runs['baton'][0]['presses_sent']}",
        "",
        *get_medians(runs, count_lost),
        max_value=0,
    )
    report = runner.run_simulation("presses")
    yield Row("Simulated: p99 above the path", "ms", get_excess_latency_ms(report), max_value=20)
    yield Row(
        f"Simulated: presses lost, of {report['presses_sent']}", "", count_lost(report), max_value=0
    )


def measure_prediction(runner: Runner) -> Iterator[Row]:
    """The library's time per frame, with a 16 KiB state and 15 replayed ticks"""
    with runner.start("bench/prediction") as process:
        report = json.loads(read_line(process))
    yield Row("One of 16 players predicted", "µs", report["one_player"]["p50"], max_value=200)
    yield Row("Every variable predicted", "µs", report["every_variable"]["p50"], max_value=200)


def measure_cpu(runner: Runner) -> Iterator[Row]:
    """32 full rooms of arena"""
    kinds = ["baton", "enet", "enet-shared"] + ["released"] * bool(runner.released_build)
    runs = run_rounds(runner, {kind: Load() for kind in kinds}, 15)
    runs["enet"] = min(
        runs["enet"], runs["enet-shared"], key=lambda rs: median(map(get_tick_us, rs))
    )
    yield replace(make_relay_cpu_row("Relay CPU per room-tick", runs), aim_ratio=2.2, charted=True)
    for role, measure in ("player", get_player_us), ("master", get_master_us):
        row = Row(f"Client time per frame, {role}", "µs", *get_medians(runs, measure))
        yield replace(row, min_ratio=0.8, aim_ratio=1, charted=role == "player")
    allocations = get_medians(
        runs, lambda r: r["allocations"] / (r["player_frames"] + r["master_frames"])
    )
    yield Row("Client allocations per frame", "", *allocations, max_value=0)
    yield Row(
        "Relay memory per room",
        "KiB",
        *get_medians(runs, lambda r: r["memory_kib"] / 32),
        max_value=128,
        aim_value=64,
    )
    with runner.start_batond() as relay:
        time.sleep(0.2)
        before_ns = relay.get_cpu_ns()
        time.sleep(2)
        yield Row(
            "CPU of a relay with no rooms, per second",
            "µs",
            (relay.get_cpu_ns() - before_ns) / 2e3,
            max_value=0,
        )


def measure_rooms(runner: Runner) -> Iterator[Row]:
    """Small rooms, recorded play and large states"""
    for players, rooms in (2, 128), (4, 96):
        runs = compare_cpu(runner, Load(players=players, rooms=rooms), ROUNDS)
        row = make_relay_cpu_row(f"Relay CPU per room-tick, {players} players", runs)
        yield replace(row, aim_ratio=1.5)
        times = get_medians(runs, get_master_us)
        yield Row(f"Client time per frame, master of {players} players", "µs", *times)
    loads = {
        name: Load(recording=trace.prefix, rate=trace.rate)
        for name, trace in runner.traces.items()
        if trace.players == Load.players
    }
    for name, load in {**loads, "swarm": Load(recording="swarm", rooms=4)}.items():
        runs = run_both(runner, load, ROUNDS)
        row = Row(f"Relay CPU per room-tick, {name}", "µs", *get_medians(runs, get_tick_us))
        yield replace(row, min_ratio=1.2, aim_ratio=2)
        times = get_medians(runs, get_player_us)
        yield Row(f"Client time per frame, player of {name}", "µs", *times)


def get_cpu_percent(report: Report) -> float:
    return float(100 * report["relay_cpu_ns"] / report["wall_ns"])


def find_half_core_load(runner: Runner) -> Load:
    """Iterates to the room count at which ENet uses half a core; its cost is not linear."""
    load = Load(probes=4, seconds=2)
    for _ in range(3):
        load = replace(
            load, rooms=round(load.rooms * 50 / get_cpu_percent(runner.run_load("enet", load)))
        )
    return load


def measure_delay(runner: Runner) -> Iterator[Row]:
    """Delay that the relay adds"""
    load = find_half_core_load(runner)
    halting = run_both(runner, load, 5)
    with runner.prevent_idle_core():
        awake = run_both(runner, load, ROUNDS)
    yield Row(
        f"Relay's core in use, {load.rooms} rooms", "%", *get_medians(halting, get_cpu_percent)
    )
    for runs, core in (awake, "awake"), (halting, "halts"):
        for kind, percentile in product(("press", "state"), ("p50", "p99")):
            delays = get_medians(runs, lambda r: r[f"{kind}_delay"][percentile])
            row = Row(f"To a {kind}, {percentile}, core {core}", "µs", *delays)
            has_target = (kind, percentile, core) == ("state", "p99", "awake")
            yield replace(row, min_ratio=0.8, aim_ratio=1) if has_target else row


VARIANTS = {
    "20 Hz": Load(rate=20),
    "240 Hz": Load(rate=240, rooms=8),
    "3 shorts a player": Load("shorts"),
    "18 floats a player": Load("floats"),
    "noise": Load("noise"),
    "64 spectators": Load(spectators=64, rooms=8),
    "IPv6": Load(ipv6=True),
    "TCP": Load(tcp=True, rooms=16),
    "synchronised": Load(synchronised=True),
    "10 messages a second from each": Load(messages=10),
}


def measure_variants(runner: Runner) -> Iterator[Row]:
    """Other games and transports; ENet always on UDP and IPv4"""
    for name, load in VARIANTS.items():
        runs = compare_cpu(runner, load, 3)
        yield replace(make_relay_cpu_row(f"Relay CPU per room-tick, {name}", runs), max_value=None)
    runs = run_rounds(runner, {kind: Load(rooms=1) for kind in ("baton", "embedded", "enet")}, 3)
    yield Row("Relay CPU per room-tick, one room", "µs", *get_medians(runs, get_tick_us))
    runs["baton"] = runs["embedded"]
    yield Row("Relay CPU per room-tick, one room, embedded", "µs", *get_medians(runs, get_tick_us))
    for name in "2 players", "20 Hz", "240 Hz", "3 shorts a player", "18 floats a player":
        load = VARIANTS.get(name, Load(players=2))
        runs = run_both(runner, replace(load, rooms=2, delay=40, warm_up=1, seconds=1))
        yield Row(f"Bytes per state at 80 ms, {name}", "B", *get_medians(runs, get_state_bytes))


def measure_messages(runner: Runner) -> Iterator[Row]:
    """Reliable messages from a player to the master"""
    small, large = Load(rooms=4, messages=10, seconds=3), Load(rooms=1, transfer=1 << 20, seconds=3)
    for name, load, percentile in (
        ("64 B, p99, 80 ms round trip", replace(small, delay=20), "p99"),
        ("64 B, p99, 80 ms, 5% loss on each link", replace(small, delay=20, loss=0.05), "p99"),
        ("1 MiB, loopback", large, "p50"),
        ("1 MiB, 80 ms round trip", replace(large, delay=20), "p50"),
        ("1 MiB, 80 ms, 1% loss on each link", replace(large, delay=20, loss=0.01), "p50"),
    ):
        runs = run_both(
            runner, replace(load, warm_up=RTT_WARM_UP_S if load.loss else 1, reliable_presses=True)
        )
        yield Row(name, "ms", *get_medians(runs, lambda r: r["message"][percentile] / 1e3))


def measure_scale(runner: Runner) -> Iterator[Row]:
    """Joins, and many idle rooms"""
    runs = compare_cpu(runner, Load(rooms=1, churn=True, warm_up=0.01, seconds=0.25), 25)
    row = make_relay_cpu_row(
        "Relay CPU per join and leave", runs, lambda r: r["relay_cpu_ns"] / r["joins"] / 1e3
    )
    yield replace(row, max_value=row.reference, aim_value=150)

    match = Load(rooms=1, probes=1, seconds=3)
    baseline = runner.run_load("baton", match)
    yield Row(
        "Longest delay to a state, one match alone", "ms", baseline["state_delay"]["max"] / 1e3
    )
    for count in 100, 1000, 4000:
        report = runner.run_load("baton", replace(match, idle_rooms=count))
        yield Row(
            f"CPU per idle room and second, {count} rooms",
            "µs",
            (get_cpu_percent(report) - get_cpu_percent(baseline)) * 1e4 / count,
        )
        yield Row(
            f"Memory per idle room, {count} rooms",
            "KiB",
            (report["memory_kib"] - baseline["memory_kib"]) / count,
            max_value=16,
            aim_value=8,
        )

    def query_admin_interfaces() -> None:
        command = [str(runner.build / "batonctl"), "--socket", runner.control_socket, "rooms"]
        subprocess.run(["nice", *command], check=True, stdout=subprocess.DEVNULL)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        direct.open(f"http://127.0.0.1:{runner.metrics_port}/metrics").read()
        time.sleep(0.2)

    report = runner.run_load("baton", replace(match, idle_rooms=4000), query_admin_interfaces)
    longest_ms = report["state_delay"]["max"] / 1e3
    yield Row(
        "Longest delay, 4000 rooms, under batonctl and /metrics", "ms", longest_ms, max_value=16
    )


def measure_gaps(runner: Runner) -> Iterator[Row]:
    """Longest gap between two states at any player"""
    with runner.start_batond():
        with runner.start_bots("handover", "--can-lead", "--seconds=3", "--hand-over=0.5") as bots:
            yield Row("The master hands over", "ms", read_gap_ms(bots, 4), max_value=100)
        for name, stop_signal, wait_ms, max_value in (
            ("leaves", signal.SIGTERM, 0, 100),
            ("is killed", signal.SIGKILL, TAKEOVER_MS, TAKEOVER_MS + 200),
        ):
            with runner.start_bots(stop_signal.name, "--can-lead", "--role=master") as master:
                wait_until_playing(master)
                seconds = f"--seconds={2 + wait_ms / 1e3}"
                with runner.start_bots(
                    stop_signal.name, "--can-lead", "--role=players", seconds
                ) as bots:
                    wait_until_playing(bots)
                    time.sleep(0.5)
                    master.send_signal(stop_signal)
                    yield Row(f"The master {name}", "ms", read_gap_ms(bots, 1), max_value=max_value)
    with runner.start_batond() as relay, runner.start_bots(
        "restart", "--rooms=32", "--seconds=3"
    ) as bots:
        wait_until_playing(bots)
        time.sleep(1)
        relay.process.kill()
        relay.process.wait()
        with runner.start_batond(keep_rooms=True):
            yield Row(
                "The relay is killed and started, 32 full rooms",
                "ms",
                read_gap_ms(bots, 0),
                max_value=500,
            )


PARTS = {
    "bytes": measure_wire_bytes,
    "presses": measure_presses,
    "cpu": measure_cpu,
    "prediction": measure_prediction,
    "rooms": measure_rooms,
    "delay": measure_delay,
    "gaps": measure_gaps,
    "wide": measure_variants,
    "messages": measure_messages,
    "scale": measure_scale,
    "cluster": measure_cluster,
}
DEFAULT_PARTS = [name for name in PARTS if name not in ("wide", "messages")]  # those with targets


def get_directory(variable: str, consequence: str) -> Path | None:
    if not os.environ.get(variable):
        print(f"{variable} is unset, so {consequence}.")
        return None
    return Path(os.environ[variable])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"))
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"all, {', '.join(PARTS)}")
    arguments = parser.parse_args()
    names = list(PARTS) if arguments.parts == ["all"] else arguments.parts or DEFAULT_PARTS
    for unknown in set(names) - set(PARTS):
        parser.error(f"unknown part {unknown}: choose from {', '.join(PARTS)}")

    released_build = get_directory("BATON_RELEASED_BUILD", "no earlier release is compared")
    traces = get_directory("BATON_TRACES", "recorded play is skipped")
    runner = Runner(arguments.build, released_build, traces)
    if traces and not runner.traces:
        parser.error(f"BATON_TRACES={traces} holds no .layout file")
    rows: list[Row] = []
    status = 0
    for name in names:
        print(format_heading(PARTS[name].__doc__ or name), flush=True)
        try:
            for row in PARTS[name](runner):
                rows.append(row)
                print(format_row(row), flush=True)
        except BenchmarkError as error:
            print(f"The part '{name}' failed: {error}", file=sys.stderr)
            status = 1
    (arguments.build / "bench/performance.svg").write_text(render_chart(rows), encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())
