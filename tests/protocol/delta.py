"""The delta decoder of docs/protocol-state.md."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate, product

from formats import NUMBER_FORMATS, OPAQUE, STRUCT, TEXT, Variable

F32, ORDERED = 9, 31
Axis = tuple[int, int]  # count and stride


@dataclass
class Column:
    offsets: range
    width: int
    variable: Variable | None  # None for a tile


def get_element_size(variable: Variable) -> int:
    if variable.type == STRUCT:
        return sum(get_element_size(member) * max(member.count, 1) for member in variable.members)
    return variable.size or struct.calcsize("<" + NUMBER_FORMATS[variable.type])


def list_field_columns(
    offset: int, axes: list[Axis], width: int, variable: Variable | None
) -> Iterator[Column]:
    others = list(axes) or [(1, 1)]
    count, stride = others.pop(others.index(max(others, key=lambda axis: axis[0])))
    max_rows = 64 if variable else 16
    for steps in product(*(range(0, n * step, step) for n, step in others)):
        rows = range(offset + sum(steps), offset + sum(steps) + count * stride, stride)
        for first in range(0, count, max_rows):
            yield Column(rows[first : first + max_rows], width, variable)


def list_tiles(offset: int, axes: list[Axis], size: int) -> Iterator[Column]:
    if axes:
        for strip in range(offset, offset + size - 7, 8):
            yield from list_field_columns(strip, axes, 8, None)
    else:
        yield from list_field_columns(offset, [(size // 8, 8)], 8, None)
    if size % 8:
        yield from list_field_columns(offset + size // 8 * 8, axes, size % 8, None)


def list_columns(variables: list[Variable], offset: int, axes: list[Axis]) -> Iterator[Column]:
    opaque_start = offset
    for variable in variables:
        size, count = get_element_size(variable), max(variable.count, 1)
        if variable.type not in (TEXT, OPAQUE):
            yield from list_tiles(opaque_start, axes, offset - opaque_start)
            opaque_start = offset + size * count
            inner = axes + [(count, size)] * (count > 1)
            if variable.type == STRUCT:
                yield from list_columns(variable.members, offset, inner)
            else:
                for half in range(offset, offset + size, 4):
                    yield from list_field_columns(half, inner, min(size, 4), variable)
        offset += size * count
    yield from list_tiles(opaque_start, axes, offset - opaque_start)


def list_state_columns(
    players: int, player_size: int, player: list[Variable], common: list[Variable]
) -> list[Column]:
    slots = [(players, player_size)] * (players > 1)
    return [*list_columns(player, 0, slots), *list_columns(common, players * player_size, [])]


class BitReader:
    def __init__(self, data: bytes) -> None:
        self.bits, self.remaining = int.from_bytes(data, "little"), 8 * len(data)

    def read(self, count: int) -> int:
        if count > self.remaining:
            raise ValueError(f"count={count} exceeds the {self.remaining} remaining bits")
        self.bits, value = divmod(self.bits, 1 << count)
        self.remaining -= count
        return value

    def read_unary(self, limit: int = 64) -> int:
        return next((zeros for zeros in range(limit) if self.read(1)), limit)

    def read_golomb(self) -> int:
        zeros = self.read_unary()
        return (1 << zeros) + self.read(zeros) - 1

    def read_mask(self, count: int) -> list[int]:
        return [index for index in range(count) if self.read(1)]

    def read_row_list(self, row_count: int) -> list[int]:
        count = self.read_golomb()
        k = ((row_count - count) // (count + 1) // 2).bit_length()
        gaps = [(self.read_unary() << k) + self.read(k) for _ in range(count)]
        return [end - 1 for end in accumulate(gap + 1 for gap in gaps)]


def wrap(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def get_exponent(pattern: int) -> int:
    return (pattern >> 23 & 255) - 127


def order_float(pattern: int) -> int:
    return pattern ^ 0x7FFFFFFF if pattern < 0 else pattern


def scale_float(pattern: int, q: int) -> int:
    if not 0 <= get_exponent(pattern) - q <= 30:
        return 0
    magnitude = (pattern & 0x7FFFFF | 0x800000) << get_exponent(pattern) - q >> 23
    return -magnitude if pattern < 0 else magnitude


def unscale_float(value: int, q: int) -> int:
    return value and wrap(struct.unpack("i", struct.pack("f", value))[0] + (q << 23), 32)


def predict(values: list[int], distances: list[int], predictor: int, bits: int) -> tuple[int, int]:
    """The prediction for one row, and its length hint."""

    def multiply(value: int, numerator: int, denominator: int) -> int:
        value = wrap(value, bits)
        magnitude = abs(value) * ((numerator << 32) // denominator) + 2**31 >> 32
        return -magnitude if value < 0 else magnitude

    (x0, x1, x2), (d0, d1, d2) = values, distances
    first = wrap(x0 - x1, bits)
    second = wrap(first - multiply(x1 - x2, d1, d2), bits)
    step = multiply(first, d0, d1)
    if predictor == 2:
        step += multiply(second, d0 * (d0 + d1), d1 * (d1 + d2))
    applies = predictor == 3 or predictor > 0 and 2 * abs(second) <= abs(first)
    return wrap(x0 + step * applies, bits), abs(second).bit_length()


def predict_ordered(patterns: list[int], distances: list[int], predictor: int) -> tuple[int, int]:
    q = max(map(get_exponent, patterns)) - 23
    values = [scale_float(pattern, q) for pattern in patterns]
    value, hint = predict(values, distances, predictor, 32)
    if value == values[0]:
        return order_float(patterns[0]), hint
    return order_float(unscale_float(value & ~255 if abs(value) >> 24 else value, q)), hint


class DeltaDecoder:
    def __init__(self, columns: list[Column], delta: bytes, distance: int) -> None:
        self.columns, self.reader, self.distances = columns, BitReader(delta), [distance]
        self.mapping, self.residual_rows = ORDERED, set(range(64))
        spacing = self.reader.read(2) if any(column.variable for column in columns) else 0
        if spacing == 3:
            self.distances += [self.reader.read(6) + 1 for _ in range(2)]
        elif spacing:
            self.distances += [distance if spacing == 1 else 1] * 2

    def get_baseline_ages(self) -> list[int]:
        return list(accumulate(self.distances))

    def decode(self, baselines: list[bytes]) -> bytes:
        state, reader, index = bytearray(baselines[0]), self.reader, -1
        while reader.bits or reader.remaining > 8:
            skip = reader.read_unary(8)
            index += 1 + skip + (reader.read_golomb() if skip == 8 else 0)
            column = self.columns[index]
            width = column.width
            rows = [
                [int.from_bytes(b[i : i + width], "little", signed=True) for b in baselines]
                for i in column.offsets
            ]
            if column.variable:
                values = self.read_numbers(column.variable, width, rows)
            else:
                values = self.read_tile(width, [row[0] for row in rows])
            for offset, value in zip(column.offsets, values):
                state[offset : offset + width] = (value % 256**width).to_bytes(width, "little")
        return bytes(state)

    def read_tile(self, width: int, rows: list[int]) -> list[int]:
        reader = self.reader
        selected = listed = reader.read_mask(len(rows)) if reader.read(1) else range(len(rows))
        for position in reader.read_mask(width):
            bits = reader.read(3) + 1
            if not reader.read(1):
                listed = selected
            elif reader.read(1):
                listed = [selected[index] for index in reader.read_mask(len(selected))]
            for row in listed:
                d = reader.read(bits)
                difference = -(d + 1) // 2 if d % 2 else d // 2
                shift = position // 2 * 16
                pair = rows[row] >> shift & 0xFFFF
                rows[row] += (pair + (difference << position % 2 * 8)) % 2**16 - pair << shift
        return rows

    def read_numbers(self, variable: Variable, width: int, rows: list[list[int]]) -> list[int]:
        reader, literals = self.reader, {}
        to_integer: Callable[[int], int] = int
        is_float = variable.type == F32
        if is_float and reader.read(1):
            self.mapping = reader.read(6) - 32
        elif is_float and variable.precision is not None:
            self.mapping = -variable.precision
        is_ordered, q = is_float and self.mapping == ORDERED, self.mapping
        if is_ordered:
            to_integer = order_float
        elif is_float:
            to_integer = lambda pattern: scale_float(pattern, q)
            literals = {row: reader.read(32) for row in reader.read_row_list(len(rows))}

        moved = {index for index, row in enumerate(rows) if len(row) == 1 or row[0] != row[1]}
        mapped = [list(map(to_integer, row)) for row in rows]
        values, hints = [row[0] for row in mapped], None
        if len(self.distances) == 3 and moved:
            predictor = reader.read(2)
            if is_ordered:
                predictions = [predict_ordered(row, self.distances, predictor) for row in rows]
                hints = [hint for _, hint in predictions]
            else:
                predictions = [predict(row, self.distances, predictor, 8 * width) for row in mapped]
            values = [value for value, _ in predictions]
        self.read_residual_rows(len(rows), moved - set(literals))
        for row, residual in self.read_residuals(width, hints):
            values[row] = wrap(values[row] + residual, 8 * width)

        if is_ordered or not is_float:
            return list(map(to_integer, values))
        return [
            literals.get(row, rows[row][0] if value == mapped[row][0] else unscale_float(value, q))
            for row, value in enumerate(values)
        ]

    def read_residual_rows(self, row_count: int, moved: set[int]) -> None:
        mode = self.reader.read(2) if row_count >= 4 else 3
        if mode == 3:
            self.residual_rows = set(self.reader.read_mask(row_count))
        else:
            references: list[set[int]] = [set(), moved, self.residual_rows & set(range(row_count))]
            self.residual_rows = references[mode] ^ set(self.reader.read_row_list(row_count))

    def read_residuals(self, width: int, hints: list[int] | None) -> Iterator[tuple[int, int]]:
        reader, rows, length_bits = self.reader, sorted(self.residual_rows), 3 + width // 2
        if not rows:
            return
        shift, base = reader.read_golomb(), reader.read(length_bits) + 1
        mode = reader.read(2) if len(rows) > 1 else 3
        hints = hints if hints and len(rows) > 1 and reader.read(1) else None
        for row in rows:
            length = center = max(base + hints[row] - 16, 1) if hints else base
            if mode < 3 and (zeros := reader.read_unary(5)) == 5:
                length = reader.read(length_bits) + 1
            elif mode < 3:
                rank = (zeros << mode) + reader.read(mode)
                distance = -(rank + 1) // 2 if rank % 2 else rank // 2
                length = rank + 1 if rank + 1 >= 2 * center else center + distance
            sign = -1 if reader.read(1) else 1
            yield row, sign * ((1 << length - 1) + reader.read(length - 1)) << shift
