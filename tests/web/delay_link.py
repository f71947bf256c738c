"""Creates two TUN interfaces, and forwards packets between them after a delay. Unlike netem, it
needs no kernel module. Run it in a private network namespace.

Usage: delay_link.py INTERFACE INTERFACE DELAY_MS
"""

import collections
import contextlib
import fcntl
import os
import select
import struct
import sys
import time

TUNSETIFF = 0x400454CA
IFF_TUN_NO_PI = 0x1001
MAX_PACKET_BYTES = 65536


def open_interface(name: str) -> int:
    descriptor = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(descriptor, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN_NO_PI))
    return descriptor


def forward_packets(first: int, second: int, delay_s: float) -> None:
    queue: collections.deque[tuple[float, int, bytes]] = collections.deque()
    while True:
        timeout_s = max(0.0, queue[0][0] - time.monotonic()) if queue else None
        for source in select.select([first, second], [], [], timeout_s)[0]:
            target = second if source == first else first
            queue.append((time.monotonic() + delay_s, target, os.read(source, MAX_PACKET_BYTES)))
        while queue and queue[0][0] <= time.monotonic():
            _, target, packet = queue.popleft()
            with contextlib.suppress(OSError):  # the interface is not up yet
                os.write(target, packet)


if __name__ == "__main__":
    descriptors = open_interface(sys.argv[1]), open_interface(sys.argv[2])
    print("ready", flush=True)
    forward_packets(*descriptors, float(sys.argv[3]) / 1000)
