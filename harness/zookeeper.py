"""A real ZooKeeper, of one node."""

from pathlib import Path

from harness import packages
from harness.service import Service, free_port

ARTIFACTS = [
    "org.apache.zookeeper:zookeeper:3.9.3",
    "org.apache.zookeeper:zookeeper-jute:3.9.3",
    "io.dropwizard.metrics:metrics-core:4.1.12.1",
    "org.xerial.snappy:snappy-java:1.1.10.5",
    "org.slf4j:slf4j-api:1.7.30",
    "commons-io:commons-io:2.17.0",
]


class ZooKeeper(Service):
    def __init__(self, folder: Path) -> None:
        jars = [packages.maven_jar(name.split(":")[1], f"{name}:jar") for name in ARTIFACTS]
        command = ["java", "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
        command += ["-cp", ":".join(map(str, jars))]
        command += ["org.apache.zookeeper.server.ZooKeeperServerMain", "zoo.cfg"]
        super().__init__(folder, free_port(), command)
        (folder / "zoo.cfg").write_text(
            f"tickTime=2000\ndataDir={folder}/data\nclientPort={self.port}\n"
            "clientPortAddress=127.0.0.1\nadmin.enableServer=false\nforceSync=no\n"
            "maxClientCnxns=0\npreAllocSize=1024\n"
        )
