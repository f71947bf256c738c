"""Fails on a call or include that tests/layers.txt forbids, and on a call cycle among files.

Usage: check_layers.py OBJECT_DIRECTORY SOURCE...
"""

import graphlib
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

Edge = tuple[Path, Path, str]  # the dependent file, the file that it depends on, and why

# nm cannot see field access, so the headers of shared structs are restricted to their owners.
PRIVATE_HEADERS = {
    "client/core/client_internal.h": r"client/core/\w+\.[ch]",
    "server/core/relay_internal.h": r"server/core/(relay|admin)\.c",
}


def read_layers() -> dict[Path, set[Path]]:
    """Maps each directory to all that it may depend on, itself included."""
    direct: dict[Path, list[Path]] = {}
    for line in Path("tests/layers.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            directory, dependencies = line.split(" -> ")
            direct[Path(directory)] = [Path(name) for name in dependencies.split()]
    allowed: dict[Path, set[Path]] = {}
    for layer in graphlib.TopologicalSorter(direct).static_order():
        allowed[layer] = {layer}.union(*(allowed[lower] for lower in direct.get(layer, [])))
    return allowed


def list_calls(object_directory: Path, sources: list[Path]) -> Iterator[Edge]:
    objects = {str(object_directory / source.with_suffix(".o")): source for source in sources}
    definitions: dict[str, Path] = {}
    references: list[tuple[Path, str]] = []
    for line in subprocess.check_output(["nm", "-AgP", *objects], text=True).splitlines():
        name, symbol, kind = line.split()[:3]
        source = objects[name.removesuffix(":")]
        if kind == "U":
            references.append((source, symbol))
        else:
            definitions[symbol] = source
    for source, symbol in references:
        if symbol in definitions:
            yield source, definitions[symbol], f"calls {symbol} in"


def list_includes(directories: set[Path]) -> Iterator[Edge]:
    for path in sorted(path for directory in directories for path in directory.glob("*.[ch]")):
        for header in re.findall(r'#include "(\w+/.*)"', path.read_text(encoding="utf-8")):
            yield path, Path(header), "includes"


def list_violations(object_directory: Path, sources: list[Path]) -> Iterator[str]:
    allowed = read_layers()
    calls = list(list_calls(object_directory, sources))
    includes = list(list_includes({source.parent for source in sources}))
    for source, target, reason in calls + includes:
        if target.parent not in allowed.get(source.parent, set()):
            yield f"{source} {reason} {target}, which tests/layers.txt does not allow"
        if not re.fullmatch(PRIVATE_HEADERS.get(str(target), ".*"), str(source)):
            yield f"{source} includes {target}, which is private"

    call_graph: graphlib.TopologicalSorter[Path] = graphlib.TopologicalSorter()
    for source, target, _ in calls:
        call_graph.add(source, target)
    try:
        call_graph.prepare()
    except graphlib.CycleError as error:
        yield "call cycle: " + " -> ".join(map(str, reversed(error.args[1])))


if __name__ == "__main__":
    sys.exit("\n".join(list_violations(Path(sys.argv[1]), [*map(Path, sys.argv[2:])])) or None)
