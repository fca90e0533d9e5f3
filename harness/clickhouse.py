"""A real ClickHouse server of any tested version, and the real clickhouse-client."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from harness import packages
from harness.reset_shield import shielded
from harness.service import Service, free_port
from harness.sql import Sql

EMBEDDED = "26.7"
LTS = "25.8"
TOO_OLD = "25.5"
WITHOUT_LISTENER = "26.3"  # session_front.py serves it.
SERVER = os.environ.get("SERVER") or EMBEDDED
# Each version's wheel, and how clickhouse_main.py runs it. Later wheels lack clickhouse-server.
WHEELS = {
    TOO_OLD: ("chdb==3.4.1", "server"),
    LTS: ("chdb==3.7.2", "server"),
    WITHOUT_LISTENER: ("chdb-core==26.3.0", "sessions"),
    "26.12": ("chdb-core==26.12.0", "extension"),
}
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": str(packages.ROOT),
    "AWS_EC2_METADATA_DISABLED": "true",
    "CLICKHOUSE_WATCHDOG_ENABLE": "0",
}
# Loaded as a library, 25.8 gives the ORC reader a memory pool that asks jemalloc about memory from
# libc, and crashes. With orc::ReaderOptions::setMemoryPool idle, the reader keeps its own pool.
KEEP_ORC_POOL = """void *_ZN3orc13ReaderOptions13setMemoryPoolERNS_10MemoryPoolE(void *options)
{ return options; }"""
SERVER_CONFIG = f"""<path>data/</path><access_control_path>access/</access_control_path>
<user_files_path>{tempfile.gettempdir()}/</user_files_path><mlock_executable>0</mlock_executable>
<logger><level>warning</level><console>1</console></logger>
<send_crash_reports><enabled>false</enabled></send_crash_reports>
<http_options_response><header><name>Access-Control-Allow-Origin</name><value>*</value></header>
</http_options_response>
<shutdown_wait_unfinished>0</shutdown_wait_unfinished>
<asynchronous_metrics_update_period_s>3600</asynchronous_metrics_update_period_s>
<background_schedule_pool_size>32</background_schedule_pool_size>"""


def _build(version: str) -> tuple[Path, str]:
    """The shared library of that version, and how it is run."""
    if version == EMBEDDED:
        return packages.chdb_library(), "library"
    if version not in WHEELS:
        raise SystemExit(f"SERVER is {version}, not one of {', '.join([*WHEELS, EMBEDDED])}")
    spec, program = WHEELS[version]
    return next(packages.wheel(spec).glob("chdb/_chdb*.so")), program


def _orc_repair() -> Path:
    def install(folder: Path) -> None:
        folder.mkdir()
        (folder / "pool.c").write_text(KEEP_ORC_POOL)
        packages.run("cc", "-shared", "-fPIC", "-o", "pool.so", "pool.c", cwd=folder)

    return packages.cached("orc-pool", KEEP_ORC_POOL, install) / "pool.so"


def _command(library: Path, program: str) -> list[str]:
    return [sys.executable, "-m", "harness.clickhouse_main", str(library), program]


def clickhouse_client(port: int, query: str, *options: str) -> str:
    """What clickhouse-client prints. It raises with the client's error."""
    command = _command(_build(LTS)[0], "client")
    command += ["--host=127.0.0.1", f"--port={port}", "--pager=cat", *options, "--query", query]
    done = subprocess.run(
        command, env=ENVIRONMENT, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    return done.stdout


def is_at_least(least: str, version: str = SERVER) -> bool:
    return [*map(int, version.split("."))] >= [*map(int, least.split("."))]


# Whether SERVER shows times outside 1900 to 2299, and what chgate says where it does not.
HAS_FAR_TIMES = is_at_least("26.7")
FAR_TIME_REFUSAL = "on this server spans at most 1900 to 2299"


def password_of(user: str) -> str:
    return f"{user}-pass-7f3a"


def cluster_config(name: str, native_ports: Sequence[int]) -> str:
    """A cluster with one shard on each port."""
    shards = "".join(
        f"<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>"
        for port in map(shielded, native_ports)
    )
    return f"<remote_servers><{name}>{shards}</{name}></remote_servers>"


def _user(name: str, password: str, rights: str, profile: str = "") -> str:
    profile = profile or ("readonly" if name.startswith("readonly") else "default")
    return (
        f"<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>"
        f"<profile>{profile}</profile><quota>default</quota>{rights}</{name}>"
    )


class ClickHouse(Service):
    """`default` may do anything. users maps other names to their GRANT statements; their
    passwords are password_of(name), and those named readonly* have readonly = 1. profiles maps
    more names, of users who may do anything, to the XML of their profiles."""

    def __init__(
        self,
        folder: Path,
        users: Mapping[str, Sequence[str]] | None = None,
        config: str = "",
        native_port: int | None = None,
        version: str = SERVER,
        port: int | None = None,
        profiles: Mapping[str, str] | None = None,
    ) -> None:
        library, program = _build(version)
        environment = ENVIRONMENT | ({"LD_PRELOAD": str(_orc_repair())} if version == LTS else {})
        super().__init__(folder, port or free_port(), _command(library, program), environment)
        self.version = version
        self.profiles = profiles or {}
        if program == "server":
            config += SERVER_CONFIG
        self.native_port = native_port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.sql = Sql(self.port)
        (folder / "config.xml").write_text(
            f"<clickhouse><listen_host>127.0.0.1</listen_host><http_port>{self.port}</http_port>"
            f"<tcp_port>{self.native_port}</tcp_port><users_config>users.xml</users_config>"
            "<query_log><database>system</database><table>query_log</table></query_log>"
            f"{config}</clickhouse>"
        )
        self.write_users(users or {})

    def write_users(
        self, users: Mapping[str, Sequence[str]], passwords: Mapping[str, str] | None = None
    ) -> None:
        """Takes effect at the next start."""
        everything = (
            "<access_management>1</access_management>"
            "<named_collection_control>1</named_collection_control>"
            "<show_named_collections_secrets>1</show_named_collections_secrets>"
        )
        entries = _user("default", "", everything)
        for name, grants in users.items():
            queries = "".join(f"<query>{escape(grant)}</query>" for grant in grants)
            password = (passwords or {}).get(name, password_of(name))
            entries += _user(name, password, f"<grants>{queries}</grants>")
        profiles = ""
        for name, settings in self.profiles.items():
            entries += _user(name, password_of(name), everything, name)
            profiles += f"<{name}>{settings}</{name}>"
        (self.folder / "users.xml").write_text(
            "<clickhouse><profiles><default><implicit_select>0</implicit_select></default>"
            f"<readonly><readonly>1</readonly></readonly>{profiles}</profiles>"
            f"<quotas><default/></quotas><users>{entries}</users></clickhouse>"
        )

    def is_at_least(self, version: str) -> bool:
        return is_at_least(version, self.version)

    def shut_down(self) -> None:
        """Unlike a kill, this ends its session in ZooKeeper at once."""
        assert self.process
        self.process.terminate()
        self.process.wait(120)
        self.process = None

    def logged_queries(self) -> str:
        """All that the server has logged of queries and their errors."""
        self.sql.text("SYSTEM FLUSH LOGS")
        return self.sql.text("SELECT query, exception FROM system.query_log")
