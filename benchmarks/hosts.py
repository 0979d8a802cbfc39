"""Stand-ins for a cluster on one machine: forked ranks, and hosts that are network namespaces.

Namespaces need root, and iproute2.
"""

import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch.distributed as dist

INTERFACE = "link0"
# From linux/if_tun.h.
_TUNSETIFF = 0x400454CA
_IFF_TUN_WITHOUT_HEADER = 0x1001
_LARGEST_PACKET = 60_000  # so that few have to pass through Python


class LoopbackLauncher:
    """Gives ranks the variables that torchrun would, and a store that listens on loopback."""

    def __init__(self) -> None:
        listener = socket.create_server(("127.0.0.1", 0))
        self._port = listener.getsockname()[1]
        self._store = dist.TCPStore(
            "127.0.0.1", self._port, is_master=True, master_listen_fd=listener.detach()
        )

    def variables(self, rank: int, count: int) -> dict[str, str]:
        return {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(self._port),
            "TORCHELASTIC_USE_AGENT_STORE": "True",
            **dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)),
            **dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(count)),
        }

    def fork(self, count: int, work: Callable[[], int], **variables: str) -> list[int]:
        """Start ranks that need not import torch again, and return their process ids."""
        pids = []
        for rank in range(count):
            if pid := os.fork():
                pids.append(pid)
                continue
            status = 1
            try:
                os.environ.update(self.variables(rank, count) | variables)
                status = work()
            finally:
                os._exit(status)
        return pids


@dataclass(frozen=True)
class Host:
    """A network namespace, whose only ways out are loopback and its link to the other host."""

    name: str
    address: str

    def start(self, *words: object, **options: object) -> subprocess.Popen:
        command = ["ip", "netns", "exec", self.name, *map(str, words)]
        variables = {"GLOO_SOCKET_IFNAME": INTERFACE, **options.pop("env", {})}
        return subprocess.Popen(command, env=os.environ | variables, text=True, **options)

    def ip(self, words: str) -> None:
        subprocess.run(["ip", "-n", self.name, *words.split()], check=True)


class Wire:
    """Carries packets between two tunnels, after a delay and at a limited rate."""

    def __init__(self, ends: list[int], delay: float, bits_a_second: float) -> None:
        self.is_cut = False
        self._is_closed = False
        self._delay = delay
        self._rate = bits_a_second / 8
        self._threads = [
            threading.Thread(target=self._carry, args=pair) for pair in (ends, ends[::-1])
        ]
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        self._is_closed = True
        for thread in self._threads:
            thread.join()

    def _carry(self, source: int, target: int) -> None:
        under_way: deque[tuple[float, bytes]] = deque()
        free_at = 0.0
        while not self._is_closed:
            wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else 0.1
            if select.select([source], [], [], wait)[0]:
                packet = os.read(source, _LARGEST_PACKET)
                if not self.is_cut:
                    free_at = max(free_at, time.monotonic()) + len(packet) / self._rate
                    under_way.append((free_at + self._delay, packet))
            while under_way and under_way[0][0] <= time.monotonic():
                os.write(target, under_way.popleft()[1])


@contextmanager
def two_hosts(delay: float = 0, bits_a_second: float = 1e10) -> Iterator[tuple[list[Host], Wire]]:
    """Yield two hosts, and the wire between them. `delay` is one way's, in seconds."""
    hosts = [Host(f"touchline{os.getpid()}x{n}", f"10.77.0.{n}") for n in (1, 2)]
    with ExitStack() as stack:
        ends = []
        for number, host in enumerate(hosts):
            subprocess.run(["ip", "netns", "add", host.name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", host.name])
            name = f"tl{os.getpid()}x{number}"
            ends.append(os.open("/dev/net/tun", os.O_RDWR))
            stack.callback(os.close, ends[-1])
            request = struct.pack("16sH", name.encode(), _IFF_TUN_WITHOUT_HEADER)
            fcntl.ioctl(ends[-1], _TUNSETIFF, request)
            subprocess.run(["ip", "link", "set", name, "netns", host.name], check=True)
            host.ip(f"link set {name} name {INTERFACE} mtu {_LARGEST_PACKET}")
            host.ip(f"address add {host.address}/24 dev {INTERFACE}")
            host.ip(f"link set {INTERFACE} up")
            host.ip("link set lo up")
        wire = Wire(ends, delay, bits_a_second)
        stack.callback(wire.close)
        yield hosts, wire
