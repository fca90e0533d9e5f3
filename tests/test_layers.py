"""The layout check finds what it is meant to find."""

import pytest

from harness import layers


@pytest.mark.parametrize(
    ("files", "complaint"),
    [
        ({"jobs/store/a.c": '#include "jobs/runtime/job.h"'}, "not below it"),
        ({"jobs/load/a.c": '#include "jobs/sync/state.h"'}, "not below it"),
        ({"jobs/new/a.c": ""}, "no place in LAYERS"),
        ({"base/a.c": '#include "base/b.h"', "base/b.c": '#include "base/a.h"'}, "circle"),
        ({"jobs/a.c": '/* Like Kafka. */\nis(kind, "kafka");'}, "a.c:2 names the source kafka"),
        ({"jobs/load/a.c": "store_run(store, sql);"}, "SQL on the store"),
    ],
)
def test_each_rule(tmp_path, monkeypatch, files, complaint):
    registry = {"connectors/registry.c": "#define CONNECTORS(X) X(file) X(kafka)\n#undef X"}
    for name, text in (files | registry).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(layers, "ROOT", tmp_path)
    (only,) = layers.violations()
    assert complaint in only
