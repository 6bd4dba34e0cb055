"""What we ask of the batch schedulers' commands, which shell scripts stand in for."""

import pytest

from elpgv_dist.clusters.queues import QUEUES, JobState
from elpgv_dist.clusters.scripts import preview_script
from elpgv_dist.clusters.settings import read_settings
from elpgv_dist.errors import RunError

BANNER = "Maintenance on\n2027.03\nCore hours left:\n5000\n1.5GB\n"
SQUEUE = """
case "$* $SLURM_CLUSTERS" in
*far*) printf 'CLUSTER: far\\n77|PENDING|Priority\\n78|RUNNING|None\\n';;
*) printf '77|RUNNING|None\\n79|RUNNING|None\\n';;
esac"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    """Install a command, with no real one in reach. Gives a function that lists the arguments of its calls."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(name, body=""):
        (tmp_path / name).write_text(f'#!/bin/sh\n(IFS="|"; echo "$*") >>"$0.calls"\n{body}\n')
        (tmp_path / name).chmod(0o700)
        return lambda: [line.split("|") for line in (tmp_path / f"{name}.calls").read_text().splitlines()]

    return install


@pytest.fixture
def submit(cluster_file, tmp_path):
    def run(**changes):
        settings = read_settings(cluster_file(**changes))
        (tmp_path / "job.sh").write_text(preview_script(settings))
        return settings.queue.submit(tmp_path / "job.sh")

    return run


@pytest.mark.parametrize("banner", ["", BANNER], ids=["alone", "banner"])
@pytest.mark.parametrize(
    ("answer", "options"),
    [
        ("Submitted batch job 77", []),
        ("77", []),
        ("Submitted batch job 77 on cluster far", ["--clusters=far"]),
        ("Submitted batch job 77 on cluster far\n5000", ["--clusters=far"]),
        ("77;far", ["--clusters=far"]),
    ],
)
def test_a_slurm_job_is_watched_and_cancelled_on_its_own_cluster(command, submit, banner, answer, options):
    command("sbatch", f"echo '{banner}{answer}'")
    command("squeue", SQUEUE)
    cancelled = command("scancel")
    job = submit()
    assert QUEUES["slurm"].states([job]) == {job: JobState(False, "Priority") if options else JobState(True, "None")}
    QUEUES["slurm"].cancel([job])
    assert cancelled() == [[*options, "77"]]


def test_jobs_on_two_clusters_may_share_a_number_and_no_variable_redirects_them(command, monkeypatch):
    for name, value in {"SLURM_CLUSTERS": "far", "SQUEUE_STATES": "F", "SCANCEL_PARTITION": "other"}.items():
        monkeypatch.setenv(name, value)
    command("squeue", f'[ -z "$SQUEUE_STATES" ] || exit 0\n{SQUEUE}')
    cancelled = command("scancel", 'echo "variables:$SLURM_CLUSTERS$SCANCEL_PARTITION" >>"$0.calls"')
    jobs = ["77", "77;far", "78", "79;far"]
    assert QUEUES["slurm"].states(jobs) == {"77": JobState(True, "None"), "77;far": JobState(False, "Priority")}
    QUEUES["slurm"].cancel(jobs)
    assert cancelled() == [["77", "78"], ["variables:"], ["--clusters=far", "77", "79"], ["variables:"]]


@pytest.mark.parametrize("scheduler", ["pbs", "torque"])
@pytest.mark.parametrize(
    ("answer", "job"),
    [
        ("88", "88"),
        ("88.far", "88.far"),
        (f"{BANNER}88.far.example.org\n5000", "88.far.example.org"),
        (f"{BANNER}88.home@far:15001 ", "88.home@far:15001"),
        (f"{BANNER}88", "88"),
    ],
)
def test_a_pbs_job_keeps_its_server(command, submit, monkeypatch, scheduler, answer, job):
    monkeypatch.setenv("PBS_DPREFIX", "#OTHER")
    command("qsub", f"[ -z \"$PBS_DPREFIX\" ] && echo '{answer}'")
    asked, cancelled = command("qstat", "echo '    job_state = Q'"), command("qdel")
    assert submit(scheduler=scheduler) == job
    assert QUEUES[scheduler].states([job]) == {job: JobState(False, "state Q")}
    QUEUES[scheduler].cancel([job])
    assert (asked(), cancelled()) == ([["-f", job]], [[job]])


def test_directives_go_on_the_command_line_and_a_sites_defaults_stay(command, submit, monkeypatch):
    for name in ("SBATCH_ACCOUNT", "SLURM_CLUSTERS", "SBATCH_WAIT", "SBATCH_ARRAY_INX", "SBATCH_ERROR"):
        monkeypatch.setenv(name, "1")
    calls = command("sbatch", 'echo "7;$SBATCH_ACCOUNT,$SLURM_CLUSTERS,$SBATCH_WAIT$SBATCH_ARRAY_INX$SBATCH_ERROR"')
    extra = ['--comment="a b" # why', "-q long"]
    assert submit(queue="main", job_extra_directives=extra, job_script_prologue=["#SBATCH --hold"]) == "7;1,1,"
    ours = "-J elpgv-worker -p main -n 1 --cpus-per-task=1 --mem=1908M -t 00:20:00"
    log = ["--output=elpgv-XXXXXXXX-0.log", "--open-mode=append"]
    assert calls() == [[*ours.split(), *log, "--comment=a b", "-q", "long", "job.sh"]]


def test_submissions_that_give_no_job(command, submit):
    command("sbatch", "echo 'You have 3 jobs'")
    with pytest.raises(RunError, match="gave no ID for the worker job, so check the queue"):
        submit()
    with pytest.raises(RunError, match="job_extra_directives ends inside quotes"):
        submit(job_extra_directives=["--comment='open"])
