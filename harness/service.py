"""A server process on loopback that dies with the harness."""

import ctypes
import fcntl
import os
import random
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Self, TypeVar

T = TypeVar("T")
PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)
# Below the ephemeral range, so that no outgoing connection takes one during a restart, and above
# those that browsers refuse.
_ports = iter(random.SystemRandom().sample(range(10_100, 32_000), 21_900))
_port_claims = os.open(
    f"{tempfile.gettempdir()}/chgate-ports-{os.getuid()}", os.O_CREAT | os.O_RDWR
)
# A child gets its death signal when the thread that started it ends, so one lasting thread does.
_starter = ThreadPoolExecutor(1)


def free_port() -> int:
    """A lock on its byte of a file keeps it from other workers, also while nothing listens."""
    for port in _ports:
        with socket.socket() as probe, suppress(OSError):
            fcntl.lockf(_port_claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, port)
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def eventually(check: Callable[[], T], seconds: float = 60, what: str = "a condition") -> T:
    """Polls until check returns something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


class Service:
    """Runs in `with`, or between start() and stop(). It can be started again."""

    def __init__(
        self,
        folder: Path,
        port: int,
        command: Sequence[str | Path],
        environment: Mapping[str, str] | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = port
        self.command = list(command)
        self.environment = environment
        self.log_path = folder / "output.log"
        self.process: subprocess.Popen[bytes] | None = None

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def start(self) -> Self:
        with self.log_path.open("ab") as log:
            process = self.process = _starter.submit(
                lambda: subprocess.Popen(
                    self.command,
                    cwd=self.folder,
                    env=self.environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    preexec_fn=lambda: _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
                )
            ).result()
        eventually(lambda: process.poll() is not None or self.is_ready(), 180, str(self.command[0]))
        if process.poll() is not None:
            raise RuntimeError(f"{self.command[0]} ended at once:\n{self.log()[-4000:]}")
        return self

    def kill(self) -> None:
        if self.process:
            self.process.kill()
            self.process.wait()
        self.process = None

    def stop(self) -> None:
        self.kill()

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def memory_bytes(self, field: str = "VmHWM") -> int:
        """A figure of /proc/PID/status: VmHWM is the peak, VmRSS the present."""
        lines = Path(f"/proc/{self.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))

    def cpu_seconds(self) -> float:
        """Of all its threads, in the kernel and out of it."""
        clock = ctypes.c_int()
        _libc.clock_getcpuclockid(self.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
