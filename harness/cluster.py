"""Real clickhouse-server replicas around one ZooKeeper: two shards of two."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from harness.clickhouse import LTS, ClickHouse
from harness.service import eventually, free_port
from harness.zookeeper import ZooKeeper

AUXILIARY_KEEPER = "other"


def _cluster(name: str, shards: Sequence[Sequence[int]], internal_replication: bool) -> str:
    def shard(ports: Sequence[int]) -> str:
        hosts = "".join(f"<replica><host>127.0.0.1</host><port>{p}</port></replica>" for p in ports)
        flag = f"<internal_replication>{int(internal_replication)}</internal_replication>"
        return f"<shard>{flag}{hosts}</shard>"

    return f"<{name}>{''.join(map(shard, shards))}</{name}>"


class Cluster:
    """The servers know three clusters: `replicas` is the first shard alone, `shards` is both, and
    `copies` is both with internal_replication = false. `with` starts the first shard only.

    The macros are {shard} and {replica}. users are as for ClickHouse, on every server."""

    def __init__(
        self, folder: Path, users: Mapping[str, Sequence[str]] | None = None, config: str = ""
    ) -> None:
        self.zookeeper = ZooKeeper(folder / "zookeeper")
        ports = [free_port() for _ in range(4)]
        both = [ports[:2], ports[2:]]
        node = f"<node><host>127.0.0.1</host><port>{self.zookeeper.port}</port></node>"
        config += f"""<zookeeper>{node}</zookeeper><allow_zookeeper_write>1</allow_zookeeper_write>
            <auxiliary_zookeepers><{AUXILIARY_KEEPER}>{node}<root>/{AUXILIARY_KEEPER}</root>
            </{AUXILIARY_KEEPER}></auxiliary_zookeepers>
            <distributed_ddl><path>/ddl</path></distributed_ddl>
            <keeper_map_path_prefix>/maps</keeper_map_path_prefix>
            <interserver_http_host>127.0.0.1</interserver_http_host>
            <interserver_listen_host>127.0.0.1</interserver_listen_host>
            <remote_servers>{_cluster("replicas", both[:1], True)}{_cluster("shards", both, True)}
            {_cluster("copies", both, False)}</remote_servers>"""
        self.servers = [
            ClickHouse(
                folder / f"server{number}",
                users,
                f"{config}<interserver_http_port>{free_port()}</interserver_http_port><macros>"
                f"<shard>s{number // 2}</shard><replica>r{number % 2}</replica></macros>",
                port,
                LTS,
            )
            for number, port in enumerate(ports)
        ]
        self.replicas = self.servers[:2]

    def start(self, servers: Sequence[ClickHouse]) -> None:
        """Starts ZooKeeper and those servers, unless they run, and waits until they can write."""
        if not self.zookeeper.process:
            self.zookeeper.start()
        with ThreadPoolExecutor() as pool:
            list(pool.map(ClickHouse.start, [one for one in servers if not one.process]))
        for server in servers:
            self._await_writable(server)

    @staticmethod
    def _await_writable(server: ClickHouse) -> None:
        waiting = "SELECT count() FROM system.replicas WHERE is_readonly"
        eventually(lambda: server.sql.value(waiting) == 0, 180, "replicas to be writable")

    def running(self) -> list[ClickHouse]:
        return [server for server in self.servers if server.process]

    def sync(self, database: str) -> None:
        """Returns when every running replica has all tables and rows of that database."""
        for server in self.running():
            engine = f"SELECT engine FROM system.databases WHERE name = '{database}'"
            if server.sql.text(engine) == "Replicated":
                server.sql.text(f"SYSTEM SYNC DATABASE REPLICA `{database}`")
            tables = f"SELECT table FROM system.replicas WHERE database = '{database}'"
            tables += " AND NOT startsWith(table, '_chgate_job')"  # These come and go.
            for (table,) in server.sql.tuples(tables):
                server.sql.text(f"SYSTEM SYNC REPLICA `{database}`.`{table}` IF EXISTS LIGHTWEIGHT")

    def keeper_nodes(self, path: str = "/", depth: int = 4) -> set[str]:
        """The paths below that one, without the queue of ON CLUSTER statements and the sessions."""
        listing = "SELECT name FROM system.zookeeper WHERE path = {path:String}"
        names = self.running()[0].sql.tuples(listing, param_path=path)
        nodes = {f"{path.rstrip('/')}/{name}" for (name,) in names}
        nodes -= {"/ddl", "/replicas", "/zookeeper", "/clickhouse/sessions"}
        below = [self.keeper_nodes(node, depth - 1) for node in nodes] if depth > 1 else []
        return nodes.union(*below)

    def __enter__(self) -> Self:
        self.start(self.replicas)
        root = f"('{AUXILIARY_KEEPER}', '/', '')"
        self.replicas[0].sql.text(f"INSERT INTO system.zookeeper (name, path, value) VALUES {root}")
        return self

    def __exit__(self, *_: object) -> None:
        for service in [*self.servers, self.zookeeper]:
            service.stop()
