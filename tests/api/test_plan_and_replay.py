import json

import numpy as np
import pandas as pd
import pytest
from running import FITS, STUDY

import simstudy
from simstudy.arrays import MISSING


def test_plan_counts_what_is_due_and_writes_nothing(rig, command):
    status, output, _ = command("plan", rig.spec, "--out", rig.out, "--workers", 3)
    assert status == 0 and f"2 cells, {FITS} fits to run, 0 done" in output and not rig.out.exists()
    assert all(word in output for word in ("on 3 workers", "Memory", "Disk"))
    rig.run(replications=10)
    plan = simstudy.plan(STUDY, rig.out)
    assert (plan.due, plan.done, list(plan.cells["due"])) == (80, 40, [20] * 4)
    assert plan.cpu_seconds == pytest.approx(20 * plan.cells["seconds"].sum()) and plan.cpu_seconds > 0


def test_plan_estimates_the_disk(rig):
    # With every score kept, the records outweigh the files' headers, however many files there are.
    study = {"conditions": {"model": "2pl", "N": 2000, "J": 5}, "keep_scores": True}
    plan = simstudy.plan(STUDY | study, rig.out)
    rig.run(study)
    assert 0.5 < plan.disk_bytes / sum(path.stat().st_size for path in rig.files()) < 2


def test_plan_survives_a_crash_and_shows_it(rig):
    rig.plant(faults={"1pl 1": "segfault"})
    assert "Segmentation fault" in repr(simstudy.plan(STUDY, rig.out))


def test_replay_gives_the_recorded_data_and_fit(command, tmp_path, monkeypatch):
    (tmp_path / "specs").mkdir()
    (tmp_path / "specs" / "items.csv").write_text("a,d\n1,0\n1.5,1\n2,-1\n1,0.5\n")
    conditions = {"model": "2pl", "N": [200, 300], "a": {"file": "items.csv"}, "d": {"file": "items.csv"}}
    spec = STUDY | {"replications": 3, "conditions": conditions | {"omission_rate": 0.1}}
    (tmp_path / "specs" / "study.yaml").write_text(json.dumps(spec))
    results = simstudy.run("specs/study.yaml", "out")
    recorded = results.replications.query("N == 300 and fit == '1pl' and replication == 2")["log_likelihood"].item()

    monkeypatch.chdir(tmp_path / "out")
    again = simstudy.replay(".", cell={"N": 300.0}, fit="1PL", replication=2)
    assert again.fit.log_likelihood == pytest.approx(recorded, abs=1e-9) and list(again.data.truth["a"]) == [
        1,
        1.5,
        2,
        1,
    ]
    status, output, _ = command("replay", ".", *"--cell n=300 --fit 1pl --replication 2 --data data.csv".split())  # noqa: SIM905
    assert status == 0 and f"{recorded:.3f}" in output
    assert simstudy.fit("data.csv", "1pl").log_likelihood == pytest.approx(recorded)
    assert pd.read_csv("data.csv").isna().any(axis=None)

    for arguments, message in [
        ("--replication 2", "Also choose N, fit"),
        ("--cell N=30 --replication 2", "Did you mean 300"),
        ("--cell N", "such as N=500"),
    ]:
        status, _, errors = command("replay", ".", *arguments.split())
        assert status == 2 and message in errors
    (tmp_path / "specs" / "items.csv").write_text("a,d\n1,0\n1.5,1\n2,-1\n1,0.6\n")
    with pytest.raises(simstudy.InputError, match="no longer gives"):
        simstudy.replay(".", cell={"N": 300}, fit="1pl", replication=2)


def test_replay_shows_why_a_fit_failed(rig, command, tmp_path):
    rig.plant(faults={"2pl 2": "error", "1pl 1": "segfault"})
    rig.run({"conditions": {"model": "2pl", "N": 2000, "J": 8}, "replications": 2})
    status, output, _ = command("replay", rig.out)
    assert status == 1 and "replication 2: recorded as error" in output and output.count("Error: planted") == 2
    with pytest.raises(ZeroDivisionError):
        simstudy.replay(rig.out).fit  # noqa: B018
    status, output, _ = command("replay", rig.out, "--fit", "1pl", "--data", "crash.csv")
    assert status == 1 and "in segfault" in output and pd.read_csv(tmp_path / "crash.csv").shape == (2000, 8)


def test_replay_scores_omissions_but_not_the_items_outside_a_booklet(tmp_path):
    def wrong_if_omitted(response):
        return np.nan_to_num(response)

    conditions = {"model": "2pl", "N": 300, "J": 8, "omission_rate": 0.2, "booklets": 4}
    spec = {"replications": 1, "conditions": conditions, "fit": {"model": "2pl", "scoring": wrong_if_omitted}}
    again = simstudy.replay(simstudy.run(spec, tmp_path, workers=1), replication=1, spec=spec)
    assert again.data.responses.isna().mean(axis=None) > 0.55
    assert (again.fit.data.responses == MISSING).mean() == 0.5
