import pytest
from distributed import LocalCluster
from joblib import parallel_config

from lisbridge.cohort.cluster import cluster
from lisbridge.errors import LisbridgeError
from tests.plugins.cohorts import ROUTINE, fitted, scattered, table


def test_workers_on_loopback_give_the_same_model(tmp_path):
    """The folds run on the workers, and inside each the growing of the top k."""
    cohort = table(tmp_path / "c.csv", scattered(ROUTINE, 15, 0.8))

    def train(*more):
        options = ("--option", "trees=20", "--features", "PLT,Mg,GLO", *more)
        return fitted("train", "liq-ccrcc", cohort, tmp_path / "m", *options, folds=3)

    settings = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as workers:
        remote = train("--scheduler", workers.scheduler_address)
        finished = workers.scheduler.n_tasks
    assert finished >= 3
    with parallel_config(backend="sequential"):
        assert remote.encoded == train().encoded


def test_patients_results_leave_this_machine_only_over_tls(monkeypatch):
    monkeypatch.setattr("distributed.Client", lambda *_, **__: pytest.fail("it tried to connect"))
    with pytest.raises(LisbridgeError, match="unencrypted"), cluster("scheduler.invalid:8786"):
        pass
