"""Checks requests and replies against Google's discovery document."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from harness.bigquery import discovery_document

TYPES: dict[str, Any] = {
    "string": str,
    "boolean": bool,
    "integer": int,
    "number": (int, float),
    "array": list,
    "object": dict,
}


class Discovery:
    def __init__(self) -> None:
        self._document = discovery_document()
        self._methods = [
            (re.compile(re.sub(r"\{[^}]*\}", "[^/]+", method["flatPath"])), method)
            for resource in self._document["resources"].values()
            for method in resource["methods"].values()
        ]

    def method(self, verb: str, path: str) -> dict[str, Any]:
        """path starts at `projects/`."""
        (found,) = (m for p, m in self._methods if m["httpMethod"] == verb and p.fullmatch(path))
        return dict(found)

    def request_faults(
        self, method: Mapping[str, Any], parameters: Mapping[str, str], body: object
    ) -> Iterator[str]:
        known = {**self._document["parameters"], **method["parameters"]}
        yield from (f"{method['id']}: parameter {name}" for name in parameters if name not in known)
        if body or "request" in method:
            yield from self.faults(method.get("request", {"type": "none"}), body, method["id"])

    def faults(self, schema: Mapping[str, Any], value: Any, where: str) -> Iterator[str]:
        schema = self._document["schemas"][schema["$ref"]] if "$ref" in schema else schema
        if schema["type"] == "any":
            return
        if not isinstance(value, TYPES.get(schema["type"], ())):
            yield f"{where}: {value!r} is no {schema['type']}"
        elif schema.get("format") in ("int64", "uint64") and not re.fullmatch(r"-?\d+", value):
            yield f"{where}: {value!r} is no integer"
        elif value not in schema.get("enum", [value]):
            yield f"{where}: {value!r} is not among the choices"
        elif isinstance(value, list):
            for item in value:
                yield from self.faults(schema["items"], item, where)
        elif isinstance(value, dict):
            for key, member in value.items():
                inner = schema.get("properties", {}).get(key) or schema.get("additionalProperties")
                if inner:
                    yield from self.faults(inner, member, f"{where}.{key}")
                else:
                    yield f"{where}: unknown member {key}"
