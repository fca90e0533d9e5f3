"""Real HDFS and Hive, from Maven Central."""

import getpass
import http.client
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from harness import packages
from harness.service import Service, free_port, is_listening

SOURCES = packages.ROOT / "harness" / "hadoop"
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
OPENED = [
    "net",
    "lang",
    "nio",
    "time",
    "util",
    "util.regex",
    "util.concurrent",
    "util.concurrent.atomic",
]


def _java(profile: str, main: str, *options: str) -> list[str]:
    """The command that runs a class of ours with the jars of one of the pom's profiles."""
    pom, source = SOURCES / "pom.xml", SOURCES / f"{main}.java"

    def install(folder: Path) -> None:
        packages.run(
            "mvn", "-B", "-f", pom, "-P", profile, COPY_JARS, f"-DoutputDirectory={folder}"
        )
        checks = ["-proc:none", "-Xlint:all,-path,-classfile", "-Werror"]
        packages.run("javac", *checks, "-cp", folder / "*", "-d", folder, source)

    folder = packages.cached(profile, pom.read_text() + source.read_text(), install)
    opens = [f"--add-opens=java.base/java.{name}=ALL-UNNAMED" for name in OPENED]
    path = f".:{folder}:{folder}/*"
    return ["java", "-Xmx2g", "-XX:+UseSerialGC", *opens, *options, "-cp", path, main]


def _write_site(file: Path, settings: Mapping[str, object]) -> None:
    properties = "".join(
        f"<property><name>{name}</name><value>{value}</value></property>"
        for name, value in settings.items()
    )
    file.write_text(f"<configuration>{properties}</configuration>")


def _metastore_settings(folder: Path) -> dict[str, object]:
    return {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": f"file://{folder}/warehouse",
        "hive.metastore.thrift.bind.host": "127.0.0.1",
        "hive.metastore.server.min.threads": 2,
    }


def _request(method: str, url: str, body: bytes = b"") -> bytes:
    parts = urlsplit(url)
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=300)
    try:
        connection.request(method, f"{quote(parts.path, safe='/%')}?{parts.query}", body)
        response = connection.getresponse()
        answer = response.read()
    finally:
        connection.close()
    if response.status >= 400:
        raise RuntimeError(f"{method} {url}: {answer.decode(errors='replace')}")
    return answer


class Warehouse(Service):
    """HDFS, and Hive 4 with its Metastore. Whoever runs the tests is HDFS's superuser."""

    def __init__(self, folder: Path, zone: str = "UTC", quick_start: bool = True) -> None:
        ports = [free_port() for _ in range(4)]
        self.namenode_port, self.web_port, self.metastore_port, port = ports
        options = [f"-Duser.timezone={zone}", f"-Djava.io.tmpdir={folder}", "-Dfile.encoding=UTF-8"]
        options += ["-XX:TieredStopAtLevel=1"] * quick_start
        command = [*_java("hive4", "Warehouse", *options), *map(str, ports)]
        super().__init__(folder, port, command, {"PATH": os.environ["PATH"], "LANG": "C.UTF-8"})
        self.user = getpass.getuser()
        self.root = f"hdfs://127.0.0.1:{self.namenode_port}"
        self.metastore = f"thrift://127.0.0.1:{self.metastore_port}"
        _write_site(
            folder / "core-site.xml",
            {
                "hadoop.tmp.dir": folder / "tmp",
                "hdfs.minidfs.basedir": folder / "dfs",
                "fs.s3a.impl": "Warehouse$NamedBucket",
                "fs.http.impl": "Warehouse$NamedBucket",
                "dfs.replication": 1,
                "dfs.client.block.write.locateFollowingBlock.initial.delay.ms": 5,
                "dfs.client.block.write.locateFollowingBlock.retries": 15,
                "mapreduce.client.completion.pollinterval": 20,
                "mapreduce.jobtracker.staging.root.dir": folder / "staging",
                "mapreduce.task.io.sort.mb": 8,
            },
        )
        settings = _metastore_settings(folder)
        _write_site(folder / "metastore-site.xml", {**settings, "hive.metastore.uris": ""})
        _write_site(
            folder / "hive-site.xml",
            {
                **settings,
                "hive.metastore.uris": self.metastore,
                "hive.execution.engine": "mr",
                "hive.exec.scratchdir": folder / "scratch",
                "hive.exec.submitviachild": "false",
                "hive.exec.counters.pull.interval": 20,
                "hive.exec.dynamic.partition.mode": "nonstrict",
                "hive.stats.autogather": "false",
                "hive.stats.column.autogather": "false",
                "hive.merge.mapfiles": "false",
                "hive.msck.path.validation": "ignore",
                "hive.cbo.enable": "false",
            },
        )

    def is_ready(self) -> bool:
        return super().is_ready() and is_listening(self.metastore_port)

    def hive(self, statement: str) -> list[list[str]]:
        """Runs HiveQL. Cells are as Hive prints them."""
        answer = _request("POST", f"http://127.0.0.1:{self.port}/", statement.encode())
        return [line.split("\t") for line in answer.decode().splitlines()]

    def copy_as_acid(self, table: str) -> None:
        """Makes an empty transactional table, named as this one of the current database + _acid."""
        _request("POST", f"http://127.0.0.1:{self.port}/acid", table.encode())

    def _web(self, method: str, path: str, operation: str, **parameters: object) -> Any:
        query = urlencode({"op": operation, "user.name": self.user, **parameters})
        url = f"http://127.0.0.1:{self.web_port}/webhdfs/v1{quote(path)}?{query}"
        return json.loads(_request(method, url) or "null")

    def put(self, path: str, content: bytes) -> None:
        place = self._web("PUT", path, "CREATE", overwrite="true", noredirect="true")
        _request("PUT", place["Location"], content)

    def get(self, path: str) -> bytes:
        return _request("GET", self._web("GET", path, "OPEN", noredirect="true")["Location"])

    def delete(self, path: str) -> None:
        self._web("DELETE", path, "DELETE", recursive="true")

    def make_folder(self, path: str, permission: str = "777") -> None:
        self._web("PUT", path, "MKDIRS", permission=permission)

    def chmod(self, path: str, permission: str) -> None:
        self._web("PUT", path, "SETPERMISSION", permission=permission)

    def files(self, folder: str) -> dict[str, dict[str, Any]]:
        """The status of each file below the folder, by its path from there."""
        found = {}
        for entry in self._web("GET", folder, "LISTSTATUS")["FileStatuses"]["FileStatus"]:
            name = entry["pathSuffix"]
            if entry["type"] == "FILE":
                found[name] = entry
            else:
                below = self.files(f"{folder}/{name}")
                found |= {f"{name}/{path}": status for path, status in below.items()}
        return found


class OldMetastore(Service):
    """The Metastore of Hive 2 or 3, with one text table at `location`: old.t (ids array<int>),
    whose elements are between '|', with the partition k=a. It also listens at kerberos_metastore,
    behind the SASL transport of a Metastore that demands Kerberos."""

    def __init__(self, folder: Path, version: int, location: str) -> None:
        sasl_port, port = free_port(), free_port()
        java = _java(f"hive{version}", "OldMetastore", "-XX:TieredStopAtLevel=1")
        command = [*java, location, str(sasl_port), str(port)]
        super().__init__(folder, port, command, {"PATH": os.environ["PATH"]})
        self.metastore = f"thrift://127.0.0.1:{port}"
        self.kerberos_metastore = f"thrift://127.0.0.1:{sasl_port}"
        settings = _metastore_settings(folder)
        if version == 3:  # Its defaults name classes of Hive itself.
            package = "org.apache.hadoop.hive.metastore"
            settings["metastore.expression.proxy"] = f"{package}.DefaultPartitionExpressionProxy"
            settings["metastore.task.threads.always"] = f"{package}.events.EventCleanerTask"
        _write_site(folder / "hive-site.xml", settings)
