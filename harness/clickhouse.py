"""A real ClickHouse server: libchdb in a process of its own."""

import ctypes
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.sax.saxutils import escape

from harness import packages
from harness.reset_shield import shielded
from harness.service import Service, free_port
from harness.sql import Sql

SERVE = (
    "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; "
    "SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"
)


def password_of(user: str) -> str:
    return f"{user}-pass-7f3a"


def cluster_config(name: str, native_ports: Sequence[int]) -> str:
    """A cluster with one shard on each port."""
    shards = "".join(
        f"<shard><replica><host>127.0.0.1</host><port>{port}</port></replica></shard>"
        for port in map(shielded, native_ports)
    )
    return f"<remote_servers><{name}>{shards}</{name}></remote_servers>"


def _user(name: str, password: str, rights: str) -> str:
    profile = "readonly" if name.startswith("readonly") else "default"
    return (
        f"<{name}><password>{password}</password><networks><ip>127.0.0.1</ip></networks>"
        f"<profile>{profile}</profile><quota>default</quota>{rights}</{name}>"
    )


class ClickHouse(Service):
    """`default` may do anything. users maps other names to their GRANT statements; their
    passwords are password_of(name), and those named readonly* have readonly = 1."""

    def __init__(
        self,
        folder: Path,
        users: Mapping[str, Sequence[str]] | None = None,
        config: str = "",
        native_port: int | None = None,
    ) -> None:
        command = [sys.executable, "-m", "harness.clickhouse", str(packages.chdb_library())]
        command += [f"--config-file={folder}/config.xml", f"--path={folder}/data", "--query", SERVE]
        environment = {
            "PATH": os.environ["PATH"],
            "PYTHONPATH": str(packages.ROOT),
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        super().__init__(folder, free_port(), command, environment)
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
        )
        entries = _user("default", "", everything)
        for name, grants in users.items():
            queries = "".join(f"<query>{escape(grant)}</query>" for grant in grants)
            password = (passwords or {}).get(name, password_of(name))
            entries += _user(name, password, f"<grants>{queries}</grants>")
        (self.folder / "users.xml").write_text(
            "<clickhouse><profiles><default><implicit_select>0</implicit_select></default>"
            "<readonly><readonly>1</readonly></readonly></profiles>"
            f"<quotas><default/></quotas><users>{entries}</users></clickhouse>"
        )

    def logged_queries(self) -> str:
        """All that the server has logged of queries and their errors."""
        self.sql.text("SYSTEM FLUSH LOGS")
        return self.sql.text("SELECT query, exception FROM system.query_log")


if __name__ == "__main__":
    library = ctypes.CDLL(sys.argv[1])
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.restype = ctypes.c_char_p
    arguments = [argument.encode() for argument in sys.argv[1:]]
    result = library.chdb_query_cmdline(
        len(arguments), (ctypes.c_char_p * len(arguments))(*arguments)
    )
    sys.exit(str(library.chdb_result_error(ctypes.c_void_p(result))))
