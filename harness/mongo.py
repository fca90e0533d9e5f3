"""Real MongoDB deployments: a standalone server, a replica set and a sharded cluster."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from pymongo import MongoClient
from pymongo.errors import PyMongoError

from harness import packages
from harness.service import Service, eventually, free_port

CURRENT = "8.0.23"
OLDEST = "4.2.10"

Client = MongoClient[dict[str, Any]]


def program(name: str, version: str = CURRENT) -> Path:
    return packages.conda(f"mongodb-{version}", f"mongodb={version}") / name


def tool(name: str) -> Path:
    """Such as mongodump."""
    return packages.conda("mongo-tools", "mongo-tools=100.13.0") / name


class Mongod(Service):
    """One server. Its client talks to it alone."""

    def __init__(self, folder: Path, *flags: str | Path, version: str = CURRENT) -> None:
        port = free_port()
        command = [program("mongod", version), "--dbpath", folder, *_listening(port), *flags]
        super().__init__(folder, port, [*command, "--wiredTigerCacheSizeGB=4"])
        self.hosts = f"127.0.0.1:{port}"

    def connect(self, **options: Any) -> Client:
        return MongoClient(self.hosts, directConnection=True, **options)

    def uri(self, path: str = "") -> str:
        return f"mongodb://{self.hosts}/{path}"

    def is_primary(self) -> bool:
        try:
            with self.connect() as client:
                return bool(client.admin.command("isMaster")["ismaster"])
        except PyMongoError:
            return False


def _listening(port: int) -> list[str]:
    return [
        *("--bind_ip=127.0.0.1", f"--port={port}", "--nounixsocket"),
        *("--setParameter=enableTestCommands=1", "--quiet"),
    ]


class ReplicaSet:
    """Runs in `with`. The first member starts as the primary."""

    def __init__(
        self,
        folder: Path,
        *flags: str | Path,
        size: int = 1,
        name: str = "rs",
        version: str = CURRENT,
    ) -> None:
        self.name = name
        self.members = [
            Mongod(folder / f"{name}{number}", f"--replSet={name}", *flags, version=version)
            for number in range(size)
        ]
        self.hosts = ",".join(member.hosts for member in self.members)
        self._holds_config = "--configsvr" in flags
        self._running = ExitStack()

    def uri(self, path: str = "") -> str:
        return f"mongodb://{self.hosts}/{path}"

    def connect(self, **options: Any) -> Client:
        return MongoClient(self.uri(), replicaSet=self.name, **options)

    def primary(self) -> Mongod:
        """Waits until there is just one: the former learns of an election a little later."""

        def sole() -> list[Mongod]:
            found = [member for member in self.members if member.is_primary()]
            return found if len(found) == 1 else []

        return eventually(sole, what="a primary")[0]

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for member in self.members:
                stack.enter_context(member)
            members = [{"_id": n, "host": m.hosts} for n, m in enumerate(self.members)]
            config = {"_id": self.name, "members": members, "configsvr": self._holds_config}
            config["settings"] = {"chainingAllowed": False, "heartbeatIntervalMillis": 200}
            with self.members[0].connect() as client:
                client.admin.command("replSetInitiate", config)
                if len(members) > 1:
                    eventually(lambda: _step_up(client), what="an election")
            self.primary()
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def change_primary(self, catch_up: bool = True) -> None:
        """The next member takes over. Unless it catches up, the writes that it lacks are lost."""
        heir = self.members[(self.members.index(self.primary()) + 1) % len(self.members)]

        def has_taken_over() -> bool:
            if not catch_up:
                with suppress(PyMongoError):
                    client.admin.command("replSetAbortPrimaryCatchUp")
            return heir.is_primary()

        with heir.connect() as client:
            eventually(lambda: _step_up(client), what="an election")
            eventually(has_taken_over, what="a primary")
        self.primary()


def _step_up(client: Client) -> bool:
    try:
        client.admin.command("replSetStepUp")
    except PyMongoError:
        return bool(client.admin.command("isMaster")["ismaster"])
    return True


class ShardedCluster:
    """Runs in `with`: a config server, a one-member replica set for each shard, and mongos."""

    def __init__(self, folder: Path, shards: Sequence[str] = ("left", "right")) -> None:
        # mongos holds a change back until each member has written later, by default every 10 s.
        lively = "--setParameter=periodicNoopIntervalSecs=1"
        tidy = "--setParameter=orphanCleanupDelaySecs=0"
        self.shards = [ReplicaSet(folder, "--shardsvr", lively, tidy, name=name) for name in shards]
        self._config = ReplicaSet(folder, "--configsvr", lively, name="config")
        port = free_port()
        command = [program("mongos"), f"--configdb=config/{self._config.hosts}", *_listening(port)]
        self._router = Service(folder / "mongos", port, [str(word) for word in command])
        self.hosts = f"127.0.0.1:{port}"
        self._running = ExitStack()

    def uri(self, path: str = "") -> str:
        return f"mongodb://{self.hosts}/{path}"

    def connect(self, **options: Any) -> Client:
        return MongoClient(self.uri(), **options)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for replica_set in (self._config, *self.shards):
                stack.enter_context(replica_set)
            stack.enter_context(self._router)
            with self.connect() as client:
                for shard in self.shards:
                    client.admin.command("addShard", f"{shard.name}/{shard.hosts}")
                client.admin.command("balancerStop")
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()
