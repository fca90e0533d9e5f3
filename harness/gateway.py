"""chgate itself."""

import os
from pathlib import Path

from harness.packages import ROOT
from harness.service import Service, free_port
from harness.sql import Sql

TESTED = Path(os.environ.get("CHGATE_PROGRAM", ROOT / "build" / "sanitized" / "chgate"))
OPTIMIZED = ROOT / "build" / "chgate"


class Gateway(Service):
    """settings are chgate's own, as in upstream_native="...". stop() fails unless it exits
    cleanly, which under the sanitizers means with no leak."""

    def __init__(
        self, folder: Path, upstream: str | None, program: Path | None = None, **settings: object
    ) -> None:
        port = free_port()
        self.native_port = free_port()
        self.state_dir = folder / "state"
        settings = {
            "listen_http": f"127.0.0.1:{port}",
            "listen_native": f"127.0.0.1:{self.native_port}",
            "upstream_http": upstream or "",
            "state_dir": self.state_dir,
            **settings,
        }
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        environment = {
            "PATH": os.environ["PATH"],
            "ASAN_OPTIONS": "quarantine_size_mb=4:malloc_context_size=8",
            "MONGOC_DISABLE_SHM": "1",  # Or each kill leaves a file in /dev/shm.
            "TSAN_OPTIONS": "halt_on_error=1",
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        program = program or TESTED
        super().__init__(folder, port, [program, *flags], environment)
        self.url = f"http://127.0.0.1:{port}"
        self.sql = Sql(port)

    def stop(self) -> None:
        if not self.process:
            return
        self.process.terminate()
        try:
            status = self.process.wait(60)
        finally:
            self.kill()
        if status:
            raise AssertionError(f"chgate ended with status {status}:\n{self.log()[-8000:]}")

    def crash_and_restart(self) -> None:
        self.kill()
        self.start()
