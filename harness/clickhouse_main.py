"""Runs one of ClickHouse's programs out of a chDB build, in the folder that holds config.xml.

Usage: clickhouse_main.py LIBRARY server|client|library|extension|sessions [ARGUMENT ...]
"""

import ctypes
import importlib.util
import os
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from harness import session_front

# clickhouse-local listens only while a query runs.
SERVE = (
    "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
    "SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"
)


def call_main(function: Any, arguments: Sequence[str]) -> Any:
    return function(
        len(arguments), (ctypes.c_char_p * (len(arguments) + 1))(*map(str.encode, arguments))
    )


def run_program(path: str, program: str, arguments: Sequence[str]) -> int:
    """The real clickhouse-server or clickhouse-client, by the C++ name of its main function."""
    name = f"mainEntryClickHouse{program.title()}"
    main = ctypes.CDLL(path)[f"_Z{len(name)}{name}iPPc"]
    return int(call_main(main, [f"clickhouse-{program}", *arguments]))


def serve_library(path: str) -> str:
    library = ctypes.CDLL(path)
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.restype = ctypes.c_char_p
    folder = os.getcwd()
    arguments = [path, f"--config-file={folder}/config.xml", f"--path={folder}/data"]
    result = call_main(library.chdb_query_cmdline, [*arguments, "--query", SERVE])
    return str(library.chdb_result_error(ctypes.c_void_p(result)))


def load_extension(path: str) -> ModuleType:
    """Without the package around it, which needs pandas."""
    spec = importlib.util.spec_from_file_location("_chdb", path)
    assert spec
    assert spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if __name__ == "__main__":
    _, path, program, *arguments = sys.argv
    if program == "library":
        sys.exit(serve_library(path))
    elif program == "extension":
        load_extension(path).query(SERVE, "TSV", path=os.path.abspath("data"))
    elif program == "sessions":
        session_front.serve(load_extension(path))
    elif program == "server":
        sys.exit(run_program(path, program, ["--config-file=config.xml"]))
    else:
        sys.exit(run_program(path, program, arguments))
