"""A plain client of ClickHouse's HTTP interface, for chgate and the server alike."""

import http.client
import json
from dataclasses import dataclass, replace
from typing import Any, Self
from urllib.parse import urlencode


class QueryError(Exception):
    def __init__(self, status: int, code: int, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = message


def quote(text: object) -> str:
    """An SQL string literal."""
    return "'" + str(text).replace("\\", "\\\\").replace("'", "\\'") + "'"


@dataclass(frozen=True)
class Sql:
    port: int
    user: str = "default"
    password: str = ""
    database: str = ""

    def login(self, user: str, password: str) -> Self:
        return replace(self, user=user, password=password)

    def using(self, database: str) -> Self:
        return replace(self, database=database)

    def raw(self, sql: str, data: bytes | None = None, **parameters: object) -> bytes:
        """With data, the statement travels in the URL and data is the body."""
        if self.database:
            parameters.setdefault("database", self.database)
        if data is not None:
            parameters["query"] = sql
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        try:
            connection.request(
                "POST",
                "/?" + urlencode(parameters),
                sql.encode() if data is None else data,
                {"X-ClickHouse-User": self.user, "X-ClickHouse-Key": self.password},
            )
            response = connection.getresponse()
            # A gateway that is killed among its headers leaves what reads as an empty success.
            if response.length is None and not response.chunked:
                raise http.client.IncompleteRead(b"")
            body = response.read()
        finally:
            connection.close()
        code = int(response.getheader("X-ClickHouse-Exception-Code", "0"))
        if code or response.status != 200:
            raise QueryError(response.status, code, body.decode(errors="replace"))
        return body

    def text(self, sql: str, data: bytes | None = None, **parameters: object) -> str:
        """TabSeparated, without the last line break."""
        return self.raw(sql, data, **parameters).decode(errors="replace").removesuffix("\n")

    def rows(
        self, sql: str, data: bytes | None = None, **parameters: object
    ) -> list[dict[str, Any]]:
        body = self.raw(sql, data, default_format="JSONEachRow", **parameters)
        return [json.loads(line) for line in body.splitlines()]

    def row(self, sql: str, data: bytes | None = None, **parameters: object) -> dict[str, Any]:
        (only,) = self.rows(sql, data, **parameters)
        return only

    def tuples(self, sql: str, **parameters: object) -> list[tuple[Any, ...]]:
        body = self.raw(sql, None, default_format="JSONCompactEachRow", **parameters)
        return [tuple(json.loads(line)) for line in body.splitlines()]

    def value(self, sql: str, **parameters: object) -> Any:
        ((only,),) = self.tuples(sql, **parameters)
        return only

    def error(self, sql: str, data: bytes | None = None, **parameters: object) -> QueryError:
        """Runs a statement that must fail."""
        try:
            answer = self.text(sql, data, **parameters)
        except QueryError as error:
            return error
        raise AssertionError(f"no error from {sql}\n{answer}")

    def tables(self) -> list[str]:
        """The names in the database, without the ledger, which every load leaves there."""
        return [name for (name,) in self.tuples("SHOW TABLES NOT LIKE '_chgate_ledger%'")]

    def types(self, table: str) -> dict[str, str]:
        """Without the column that ties a row to its file."""
        described = self.rows(f"DESCRIBE {table}", print_pretty_type_names=0)
        return {
            column["name"]: column["type"]
            for column in described
            if column["name"] != "_chgate_file_id"
        }
