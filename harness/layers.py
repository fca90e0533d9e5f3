"""The rules of the C code's layout. `python3 -m harness.layers` checks them in a second."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# From the top down. A file may include its own folder and later lines. Folders on one line may not
# include each other. "*" stands for the folder of each source, and those may.
LAYERS = """
    proxy/main.c
    proxy/http proxy/native proxy/console
    proxy
    jobs
    jobs/control
    jobs/group
    jobs/scheduler
    jobs/verify/keyed
    jobs/verify jobs/link jobs/export
    jobs/poll
    jobs/load jobs/sync
    jobs/sync/rows
    jobs/target/versioned jobs/target/publish
    jobs/target/ledger
    jobs/target
    jobs/runtime
    jobs/store
    connectors/*
    connectors
    connectors/clickhouse
    connectors/http.c connectors/http.h
    rewriter/formats/csv rewriter/formats/json rewriter/formats/inference rewriter/formats/typed
    rewriter/formats
    rewriter/tables
    rewriter/types
    rewriter/sql
    parser
    base
"""
RANKS = {name: rank for rank, line in enumerate(LAYERS.splitlines()) for name in line.split()}
ABOVE_OR_BELOW_CONNECTORS = ("proxy", "jobs", "rewriter", "parser", "base")
# Every server has a file(), a url() and uploads, and code says those words all the time.
ORDINARY_WORDS = {"file", "url", "upload"}
# ClickHouse's own settings, as in "s3_retry_attempts=2" and "use_hive_partitioning=0".
SERVER_SETTING = re.compile(
    r"use_hive_partitioning|s3_path_filter_limit|\b(s3|hdfs|azure)_\w+=|_cache_for_(s3|hdfs|azure)\b"
)


def files(*folders: str) -> Iterator[tuple[str, str]]:
    for folder in folders:
        for path in sorted((ROOT / folder).rglob("*.[chy]")):
            yield str(path.relative_to(ROOT)), path.read_text()


def all_files() -> Iterator[tuple[str, str]]:
    return files(*ABOVE_OR_BELOW_CONNECTORS, "connectors")


def includes(text: str) -> list[str]:
    return re.findall(r'^#include "(\w+/[^"]+)"', text, re.MULTILINE)


def layer_of(path: str) -> str:
    folder = str(Path(path).parent)
    if path in RANKS:
        return path
    return "connectors/*" if folder not in RANKS and folder.startswith("connectors/") else folder


def wrong_includes() -> Iterator[str]:
    for path, text in all_files():
        layer = layer_of(path)
        if layer not in RANKS:
            yield f"{path}: {layer}/ has no place in LAYERS"
            continue
        for header in includes(text):
            other = layer_of(header)
            if other != layer and header[:-1] != path[:-1] and RANKS.get(other, -1) <= RANKS[layer]:
                yield f"{path} includes {header}, which is not below it"


def circles() -> Iterator[str]:
    """Modules, each a .c file and its header, that include each other."""
    uses: dict[str, set[str]] = {}
    for path, text in all_files():
        module = path.split(".")[0]
        if (ROOT / f"{module}.c").exists():
            uses.setdefault(module, set()).update(h.split(".")[0] for h in includes(text))
            uses[module].discard(module)
    done: set[str] = set()

    def visit(trail: list[str]) -> Iterator[str]:
        for used in sorted(uses.get(trail[-1], ())):
            if used in trail:
                yield "A circle of includes: " + " > ".join([*trail[trail.index(used) :], used])
            elif used not in done:
                yield from visit([*trail, used])
        done.add(trail[-1])

    for module in uses:
        if module not in done:
            yield from visit([module])


def named_sources() -> Iterator[str]:
    """Comments may name a source as an example or a reason. Code may not."""
    registry = (ROOT / "connectors/registry.c").read_text()
    listed = re.findall(r"X\((\w+)\)", registry.split("#define CONNECTORS(X)")[1].split("#")[0])
    names = "|".join(sorted(set(listed) - ORDINARY_WORDS))
    pattern = re.compile(rf"(?<![a-z])({names})", re.IGNORECASE)
    for path, text in files(*ABOVE_OR_BELOW_CONNECTORS):
        code = re.sub(
            r"""("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])')|/\*.*?\*/""",
            lambda match: match[1] or "\n" * match[0].count("\n"),
            text,
            flags=re.DOTALL,
        )
        for number, line in enumerate(code.split("\n"), 1):
            if found := pattern.search(SERVER_SETTING.sub("", line)):
                yield f"{path}:{number} names the source {found[1]} outside connectors/"


def stray_store_sql() -> Iterator[str]:
    for path, text in all_files():
        uses_sql = re.search(r"\bstore_(run|select|value)\(|sqlite3[._]|store/sqlite\.h", text)
        if uses_sql and not path.startswith("jobs/store/"):
            yield f"{path} runs SQL on the store outside jobs/store/"


def violations() -> list[str]:
    return [*wrong_includes(), *circles(), *named_sources(), *stray_store_sql()]


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or 0)
