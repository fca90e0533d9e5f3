"""The last released chgate, built from this repository's history."""

from pathlib import Path

from harness import packages
from harness.gateway import TESTED, Gateway

COMMIT = "dc26c09"


def released_program() -> Path:
    def build(folder: Path) -> None:
        folder.mkdir()
        archive = folder / "source.tar"
        packages.run("git", "archive", f"--output={archive}", COMMIT, cwd=packages.ROOT)
        packages.run("tar", "-xf", archive, cwd=folder)
        # MAKEFLAGS would carry the variables of the make that runs the tests.
        packages.run(
            "env", "-u", "MAKEFLAGS", "make", "-j2", "BUILD=build", "CFLAGS=-O0", cwd=folder
        )

    return packages.cached("released", COMMIT, build) / "build" / "chgate"


def upgrade(gateway: Gateway) -> None:
    """Kills the released program, and starts today's on the same state folder."""
    gateway.kill()
    gateway.command[0] = TESTED
    gateway.start()
