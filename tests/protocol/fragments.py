"""Fragmentation and parity, from docs/protocol-transport.md."""

from functools import reduce
from operator import xor

from formats import Reader, encode_var, pack

FRAGMENTS_PER_PARITY, CONCURRENT_FRAMES = 6, 4


def divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def compute_parity(fragments: list[bytes], stride: int) -> bytes:
    return reduce(xor, (int.from_bytes(f, "little") for f in fragments)).to_bytes(stride, "little")


def split_frame(frame_id: int, frame: bytes, count: int) -> list[bytes]:
    """The contents of `count` data fragments of an encoded frame, then of its parity fragments."""
    stride = divide_rounding_up(len(frame), count)
    group_count = divide_rounding_up(count, FRAGMENTS_PER_PARITY)
    data = [frame[i * stride : (i + 1) * stride] for i in range(count)]
    parity = [compute_parity(data[j::group_count], stride) for j in range(group_count)]
    return [
        encode_var(frame_id) + pack("HBB", len(frame), count, index) + fragment
        for index, fragment in enumerate(data + parity)
    ]


class PartialFrame:
    def __init__(self, frame_id: int, size: int, count: int) -> None:
        self.id, self.size, self.count = frame_id, size, count
        self.fragments: dict[int, bytes] = {}

    def is_complete(self) -> bool:
        return all(index in self.fragments for index in range(self.count))

    def recover_fragments(self) -> None:
        stride = divide_rounding_up(self.size, self.count)
        group_count = divide_rounding_up(self.count, FRAGMENTS_PER_PARITY)
        for j in range(group_count):
            group = [*range(j, self.count, group_count), self.count + j]
            missing = [index for index in group if index not in self.fragments]
            if len(missing) == 1:
                received = [self.fragments[index] for index in group if index not in missing]
                self.fragments[missing[0]] = compute_parity(received, stride)


class Reassembler:
    def __init__(self) -> None:
        self.frames: dict[int, PartialFrame] = {}
        self.dropped_index: int | None = None  # simulates the loss of one fragment of each frame

    def add_fragment(self, fragment: Reader) -> bytes | None:
        """Returns the encoded frame if `fragment` completes it."""
        frame_id = fragment.read_var()
        size, count, index = fragment.read_numbers("HBB")
        frame = self.frames.get(frame_id % CONCURRENT_FRAMES)
        if frame is None or frame.id < frame_id:
            frame = self.frames[frame_id % CONCURRENT_FRAMES] = PartialFrame(frame_id, size, count)
        if frame.id != frame_id or frame.is_complete() or index == self.dropped_index:
            return None
        frame.fragments[index] = fragment.remaining
        frame.recover_fragments()
        if not frame.is_complete():
            return None
        return b"".join(frame.fragments[i] for i in range(count))[:size]
