"""The notation of docs/protocol.md, and the layouts of docs/protocol-state.md."""

import struct
from dataclasses import dataclass
from typing import Any

NUMBER_FORMATS = dict(enumerate("BbHhIiQqfd?", start=1))
TEXT, OPAQUE, STRUCT = 12, 13, 14


def encode_var(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + encode_var(value >> 7)


def encode_span(data: bytes) -> bytes:
    return encode_var(len(data)) + data


def pack(struct_format: str, *values: int) -> bytes:
    return struct.pack("<" + struct_format, *values)


def is_after(a: int, b: int) -> bool:
    return 0 < (a - b) % 2**32 < 2**31


class Reader:
    def __init__(self, data: bytes) -> None:
        self.remaining = data

    def read_bytes(self, size: int) -> bytes:
        if size > len(self.remaining):
            raise ValueError(f"size={size} exceeds the {len(self.remaining)} remaining bytes")
        data, self.remaining = self.remaining[:size], self.remaining[size:]
        return data

    def read_numbers(self, struct_format: str) -> tuple[Any, ...]:
        codec = struct.Struct("<" + struct_format)
        return codec.unpack(self.read_bytes(codec.size))

    def read_number(self, struct_format: str) -> Any:
        return self.read_numbers(struct_format)[0]

    def read_var(self) -> int:
        byte = self.read_number("B")
        return byte if byte < 128 else byte - 128 + (self.read_var() << 7)

    def read_span(self) -> bytes:
        return self.read_bytes(self.read_var())

    def read_extensions(self) -> dict[int, bytes]:
        return {tag: self.read_span() for tag in iter(self.read_var, 0)}

    def read_text(self) -> str:
        return self.read_span().decode()


@dataclass
class Variable:
    name: str
    type: int
    count: int
    size: int
    members: list["Variable"]
    precision: int | None = None


def read_variables(layout: Reader) -> list[Variable]:
    variables = []
    for _ in range(layout.read_var()):
        name = layout.read_bytes(layout.remaining.index(0) + 1)[:-1].decode()
        has_precision, kind = divmod(layout.read_number("B"), 128)
        precision = layout.read_number("B") if has_precision else None
        count = layout.read_var()
        size = layout.read_var() if kind in (TEXT, OPAQUE) else 0
        members = read_variables(layout) if kind == STRUCT else []
        variables.append(Variable(name, kind, count, size, members, precision))
    return variables


def unpack_block(variables: list[Variable], state: Reader) -> dict[str, Any]:
    def unpack_element(v: Variable) -> Any:
        if v.type == STRUCT:
            return unpack_block(v.members, state)
        if v.type == TEXT:
            return state.read_bytes(v.size).partition(b"\0")[0].decode()
        if v.type == OPAQUE:
            return state.read_bytes(v.size)
        return state.read_number(NUMBER_FORMATS[v.type])

    return {
        v.name: [unpack_element(v) for _ in range(v.count)] if v.count else unpack_element(v)
        for v in variables
    }
