"""Batch systems that print banners, fail for a while, and limit a user's jobs."""

import json
import os
import signal
import sys

import pytest
from running import FITS
from schedulers import KILL, RUN_HERE

import simstudy
from simstudy.runs.clusters import batch_system, keeper
from simstudy.runs.clusters.job_script import default_walltime, job_class
from simstudy.runs.clusters.profile import read_profile

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="job scripts are for Linux")
PROFILE = {"scheduler": "slurm", "jobs": 1, "cores": 1, "memory": "1GB", "host": "127.0.0.1"}
BANNER = r"printf 'Welcome to the Stampede3 Supercomputer\n2026\n12.5%% of your quota, caf\351\n'"
FAREWELL = "echo Maintenance on 14 March"
TIMED_OUT = "echo 'error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1"
AT_THE_LIMIT = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
NO_ACCOUNT = "echo 'sbatch: error: Invalid account' >&2; exit 1"
TAKEN = "echo Submitted batch job $((100 + CALL))"


class Site:
    """A keeper of jobs that never start, with a clock that the test moves."""

    def __init__(self, folder, **settings):
        self.folder, self.now = folder, 0.0
        profile = read_profile(PROFILE | settings)
        self.keeper = keeper.Keeper(profile, "tls://127.0.0.1:1", folder, folder, lambda: self.now)

    def after(self, seconds):
        self.now += seconds
        self.keeper.tend(done=int(self.now))


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(batch_system, "CANCEL_PAUSES", (0, 0))


def test_a_flaky_sbatch_gives_the_summary_of_an_undisturbed_run(rig, commands, undisturbed):
    sbatch = f"{BANNER}\ncase $CALL in 1) {TIMED_OUT};; 3) {AT_THE_LIMIT};; esac\n{RUN_HERE}"
    commands.set(sbatch=sbatch, squeue=TIMED_OUT, scancel=KILL)
    (rig.folder / "slurm.yaml").write_text(json.dumps(PROFILE), encoding="utf-8")
    rig.plant(stall_after=6)
    driver = rig.start("--cluster", rig.folder / "slurm.yaml")
    rig.stalled(1)
    os.killpg(int(commands.jobs()[0]), signal.SIGKILL)
    rig.plant()
    status, errors = rig.finish(driver)
    assert status == 0 and rig.summary() == undisturbed and len(simstudy.load(rig.out).replications) == FITS
    assert all(text in errors for text in ("Socket timed out", "QOSMaxSubmitJobPerUserLimit", "asks for 00:30:00"))
    assert len(commands.jobs()) == 2 and commands.calls("scancel")[:2] == commands.jobs()


@pytest.mark.parametrize("failure", [TIMED_OUT, AT_THE_LIMIT, NO_ACCOUNT, "exit 0"])
def test_a_refused_replacement_leaves_the_other_jobs_and_is_tried_later(tmp_path, commands, capsys, failure):
    commands.set(sbatch=f"case $CALL in 3|4) {failure};; esac; {TAKEN}", squeue="echo 102")
    site = Site(tmp_path, jobs=2)
    site.after(0)
    site.after(30)
    assert "1 of 2 jobs, and tries again in 2 s" in capsys.readouterr().err
    submissions = []
    for _ in range(7):
        site.after(1)
        submissions.append(len(commands.calls("sbatch")))
    assert submissions == [3, 4, 4, 4, 4, 5, 5] and commands.calls("scancel") == ["101"]
    site.keeper.cancel_all()
    assert commands.calls("scancel")[1] == "102 105"


def test_a_run_goes_on_with_as_many_jobs_as_the_site_allows(tmp_path, commands, capsys):
    commands.set(sbatch=f"if ((CALL > 2)); then {AT_THE_LIMIT}; fi; {TAKEN}", squeue="echo 101; echo 102")
    site = Site(tmp_path, jobs=5)
    for _ in range(12):
        site.after(24 * 3600)
    assert "2 of 5 jobs, and tries again in 300 s" in capsys.readouterr().err and commands.calls("scancel") == []


@pytest.mark.parametrize(("failure", "minutes"), [(NO_ACCOUNT, 10), (TIMED_OUT, 24 * 60)])
def test_a_run_with_no_job_left_stops_in_the_end(tmp_path, commands, failure, minutes):
    commands.set(sbatch=f"if ((CALL > 1)); then {failure}; fi; {TAKEN}")
    site = Site(tmp_path)
    for seconds in (0, 30, 60 * minutes - 10):
        site.after(seconds)
    with pytest.raises(simstudy.RunStopped, match=f"(?s)error: .*no job for {minutes:,} minutes"):
        site.after(20)


def test_a_job_that_was_queued_despite_a_time_out_is_cancelled_by_name(tmp_path, commands, monkeypatch, capsys):
    monkeypatch.setattr(batch_system, "COMMAND_SECONDS", 2)
    commands.set(sbatch="exec sleep 1000")
    site = Site(tmp_path)
    site.after(0)
    monkeypatch.setattr(batch_system, "COMMAND_SECONDS", 120)
    assert "sbatch timed out" in capsys.readouterr().err
    site.keeper.cancel_all()
    name = commands.calls("scancel")[0].partition("--name=")[2]
    scripts = [script_of(folder) for folder in (tmp_path, tmp_path / "another run")]
    assert [f"#SBATCH -J {name}" in script for script in scripts] == [True, False]


@pytest.mark.parametrize(
    ("scheduler", "submit", "answer", "cancel", "arguments"),
    [
        ("slurm", "sbatch", "Submitted batch job 4711", "scancel", "4711"),
        ("slurm", "sbatch", "Submitted batch job 4711 on cluster x", "scancel", "-M x 4711"),
        ("slurm", "sbatch", "4711;x", "scancel", "-M x 4711"),
        ("pbs", "qsub", "4711.pbs01.example.org", "qdel", "4711.pbs01.example.org"),
        ("sge", "qsub", 'Your job 4711 ("simstudy") has been submitted', "qdel", "4711"),
        ("lsf", "bsub", "Job <4711> is submitted to queue <normal>.", "bkill", "4711"),
        ("htcondor", "condor_submit", "1 job(s) submitted to cluster 4711.", "condor_rm", "4711"),
    ],
)
def test_a_banner_is_not_taken_for_the_jobs_number(tmp_path, commands, scheduler, submit, answer, cancel, arguments):
    commands.set(**{submit: f"{BANNER}; echo '{answer}'; {FAREWELL}"})
    site = Site(tmp_path, scheduler=scheduler)
    site.after(0)
    site.keeper.cancel_all()
    assert commands.calls(cancel) == [arguments]


@pytest.mark.parametrize("directive", ["--clusters=x", "-M x", "--qos=low -Mx"])
def test_jobs_that_wait_on_another_cluster_are_looked_for_there(tmp_path, commands, directive):
    commands.set(sbatch=TAKEN, squeue='if [[ "$*" = "-M x "* ]]; then echo CLUSTER: x; echo 101; fi')
    site = Site(tmp_path, directives=[directive])
    site.after(0)
    site.after(30)
    site.keeper.cancel_all()
    assert [len(commands.calls(name)) for name in ("squeue", "sbatch")] == [1, 1]
    assert commands.calls("scancel") == ["-M x 101"]


def test_a_failing_squeue_says_nothing_of_the_jobs(tmp_path, commands):
    commands.set(sbatch=TAKEN, squeue=TIMED_OUT)
    site = Site(tmp_path)
    site.after(0)
    site.after(30)
    assert [len(commands.calls(name)) for name in ("squeue", "sbatch", "scancel")] == [1, 1, 0]


@pytest.mark.parametrize(("failures", "warned"), [(2, False), (3, True)])
def test_a_failing_scancel_is_tried_again_and_then_left_to_the_user(tmp_path, commands, capsys, failures, warned):
    commands.set(sbatch=TAKEN, scancel=f"if ((CALL <= {failures})); then {TIMED_OUT}; fi")
    site = Site(tmp_path)
    site.after(0)
    site.keeper.cancel_all()
    assert commands.calls("scancel") == ["101"] * 3 and ("with: scancel 101" in capsys.readouterr().err) == warned


def test_lsf_reads_the_script_and_its_reason_is_shown(tmp_path, commands):
    commands.set(bsub="grep -q '^#BSUB -q fast' && echo 'fast: No such queue. Job not submitted.' >&2; exit 255")
    with pytest.raises(simstudy.InputError, match="lsf took no job: fast: No such queue"):
        Site(tmp_path, scheduler="lsf", queue="fast").after(0)


def script_of(folder, **settings):
    return job_class(read_profile(PROFILE | settings), folder, folder)("tls://127.0.0.1:1", "job").job_script()


@pytest.mark.parametrize(
    ("scheduler", "walltime", "line"),
    [
        ("lsf", "04:00:00", "#BSUB -W 04:00"),
        ("lsf", "04:00", "#BSUB -W 04:00"),
        ("lsf", "00:59:30", "#BSUB -W 01:00"),
        ("lsf", "2-12", "#BSUB -W 60:00"),
        ("pbs", "1-02:30", "#PBS -l walltime=26:30:00"),
        ("slurm", "1-02:30", "#SBATCH -t 1-02:30"),
    ],
)
def test_a_wall_time_is_written_in_the_schedulers_form(tmp_path, scheduler, walltime, line):
    assert line in script_of(tmp_path, scheduler=scheduler, walltime=walltime).splitlines()


@pytest.mark.parametrize(
    "settings",
    [
        {"directives": ["--time=5:00:00"]},
        {"scheduler": "lsf", "directives": ["-W 5:00"]},
        {"scheduler": "sge", "resources": "h_rt=5:00:00"},
        {"scheduler": "htcondor"},
    ],
)
def test_a_wall_time_that_is_given_elsewhere_meets_no_default(tmp_path, settings):
    assert default_walltime(read_profile(PROFILE | settings)) is None and "00:30" not in script_of(tmp_path, **settings)
