"""Checks that includes point one way."""

import re
import sys

from harness.packages import ROOT

LAYERS = ["base", "parser", "rewriter", "connectors", "jobs", "proxy"]


def wrong_includes() -> list[str]:
    return [
        f"{path.relative_to(ROOT)} includes {included}/"
        for rank, layer in enumerate(LAYERS)
        for path in sorted((ROOT / layer).rglob("*.[chy]"))
        for included in re.findall(r'#include "(\w+)/', path.read_text())
        if included in LAYERS[rank + 1 :]
    ]


if __name__ == "__main__":
    sys.exit("\n".join(wrong_includes()) or 0)
