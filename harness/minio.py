"""A real S3 server."""

import http.client
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

import boto3

from harness import packages
from harness.service import Service, free_port

ACCESS_KEY = "test-access-key"
SECRET_KEY = "test-secret-9d41c7"
KEYS = f"access_key_id = '{ACCESS_KEY}', secret_access_key = '{SECRET_KEY}'"
BUCKET = "data"


class Minio(Service):
    """Has the bucket BUCKET."""

    def __init__(self, folder: Path) -> None:
        port = free_port()
        program = packages.conda("minio", "minio-server=2025.01.20.14.49.07") / "minio"
        environment = {
            "HOME": str(folder),
            "MINIO_ROOT_USER": ACCESS_KEY,
            "MINIO_ROOT_PASSWORD": SECRET_KEY,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [str(program), "server", "--address", f"127.0.0.1:{port}", str(folder / "data")]
        super().__init__(folder, port, command, environment)
        self.endpoint = f"http://127.0.0.1:{port}"
        self.client = boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            region_name="us-east-1",
            aws_access_key_id=ACCESS_KEY,
            aws_secret_access_key=SECRET_KEY,
        )

    def is_ready(self) -> bool:
        if not super().is_ready():
            return False
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("GET", "/minio/health/cluster")
        ready = connection.getresponse().status == 200
        connection.close()
        return ready

    def start(self) -> Self:
        super().start()
        if not self.client.list_buckets()["Buckets"]:
            self.client.create_bucket(Bucket=BUCKET)
        return self

    def url(self, key: str) -> str:
        return f"{self.endpoint}/{BUCKET}/{key}"

    def put(self, key: str, content: bytes) -> None:
        self.client.put_object(Bucket=BUCKET, Key=key, Body=content)

    def put_all(self, contents: dict[str, bytes]) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self.put, contents, contents.values()))

    def get(self, key: str) -> bytes:
        content: bytes = self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
        return content

    def delete(self, key: str) -> None:
        self.client.delete_object(Bucket=BUCKET, Key=key)

    def keys(self, prefix: str) -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=prefix)
        return [entry["Key"] for page in pages for entry in page.get("Contents", [])]
