"""A few seeds of `make faults`."""

import pytest

from harness.fault_search.group import GroupTrial
from harness.fault_search.site import Services
from harness.fault_search.trial import run_trial
from tests.mongo.conftest import mongo_client, replica_set  # noqa: F401


@pytest.mark.parametrize(
    "seed", [pytest.param(n, marks=[pytest.mark.slow] * (n > 1)) for n in range(6)]
)
def test_no_job_ends_done_and_wrong(tmp_path, cluster, minio, replica_set, mongo_client, seed):  # noqa: F811
    trial = run_trial(Services(tmp_path, cluster, minio, replica_set, mongo_client), seed)
    assert trial.counts["checks"] or trial.stops, str(trial)


@pytest.mark.slow
def test_nor_does_one_of_a_group(tmp_path, cluster, minio, replica_set, mongo_client):  # noqa: F811
    trial = run_trial(Services(tmp_path, cluster, minio, replica_set, mongo_client), 0, GroupTrial)
    assert trial.counts["checks"] or trial.stops, str(trial)
