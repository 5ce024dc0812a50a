import pytest

from demur.bench.suite import cluster
from demur.bench.suite.cluster import ALL_WORKERS, DRIVER, PLAIN, SCHEDULER
from demur.bench.suite.findings import Finding, Setting
from demur.bench.suite.sides import Load


def found(findings):
    return {each.measure: each for each in findings if isinstance(each, Finding)}


def costing(monkeypatch, start_up_s, each_call_s):
    def measure(load, *_):
        return {who: start_up_s + load.calls * cost for who, cost in each_call_s.items()}

    monkeypatch.setattr(cluster, "measure", measure)


def test_start_up_is_left_out_and_the_busier_process_sets_the_rate(tmp_path, monkeypatch):
    costing(monkeypatch, 3, {PLAIN: 200e-6, DRIVER: 30e-6, SCHEDULER: 50e-6})

    figures = found(cluster.cluster(Setting(1, 1, tmp_path, print)))

    for case in ("model judge", "offline judge"):
        ratio = figures[f"{case}: the driver over a plain run"]
        assert (ratio.value, ratio.met) == (pytest.approx(0.15), True)
        assert figures[f"{case}: microseconds a call, the driver"].value == pytest.approx(30)
        assert figures[f"{case}: calls a second for the scheduler"].value == pytest.approx(20_000)


def test_a_driver_that_seems_to_cost_nothing_meets_no_target(tmp_path, monkeypatch):
    costing(monkeypatch, 3, {PLAIN: 200e-6, DRIVER: -1e-6, SCHEDULER: 0})

    findings = list(cluster.cluster(Setting(1, 1, tmp_path, print)))

    assert not any(each.target for each in found(findings).values())
    assert "Start-up varied by more than the calls cost, so there is no ratio." in findings


def test_without_dask_it_is_skipped_with_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "find_spec", lambda _: None)

    (note,) = cluster.cluster(Setting(1, 1, tmp_path, print))

    assert "pip install distributed" in note


@pytest.mark.slow
def test_a_real_cluster_does_the_sweep_over_https_and_each_part_is_metered(tmp_path):
    load = Load(8, 4, offline_judge=True)

    cpu = cluster.measure(load, Setting(1, 1, tmp_path, print).prompts_for(load), ())

    assert cpu.keys() == {PLAIN, DRIVER, SCHEDULER, ALL_WORKERS}
    assert min(cpu.values()) > 0
