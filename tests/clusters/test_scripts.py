"""Cluster files, and the job scripts that they give."""

import codecs
import re
import signal
import subprocess
import sys

import pytest

from elpgv_dist.clusters import queues
from elpgv_dist.clusters.scripts import job_script, preview_script
from elpgv_dist.clusters.settings import read_settings
from elpgv_dist.errors import InputError, RunError

PLAIN = "scheduler: slurm\ncores: 4\nmemory: 8GiB\nwalltime: 12:00:00\naccount: 0123\n"


def directives(script):
    return [line for line in script.splitlines() if re.match("#(SBATCH|PBS) ", line)]


@pytest.mark.parametrize(
    "content",
    [PLAIN.encode(), codecs.BOM_UTF8 + PLAIN.encode(), PLAIN.encode("utf-16"), PLAIN.replace("\n", "\r\n").encode()],
)
def test_times_and_accounts_are_read_as_written(tmp_path, content):
    (tmp_path / "c.yaml").write_bytes(content)
    lines = directives(preview_script(read_settings(tmp_path / "c.yaml")))
    assert {"#SBATCH -t 12:00:00", "#SBATCH -A 0123", "#SBATCH --mem=8192M", "#SBATCH --cpus-per-task=4"} <= set(lines)


@pytest.mark.parametrize(
    ("scheduler", "resources"), [("pbs", "select=1:ncpus=4:mem=8192mb"), ("torque", "nodes=1:ppn=4,mem=8192mb")]
)
def test_pbs_directives(cluster_file, scheduler, resources):
    file = cluster_file(
        scheduler=scheduler, cores=4, memory="8GiB", walltime="1-06:00:00", queue="q@pbs", account="lab"
    )
    script = preview_script(read_settings(file))
    expected = [
        "-N elpgv-worker",
        "-q q@pbs",
        "-A lab",
        f"-l {resources}",
        "-l walltime=30:00:00",
        "-j oe",
        "-o /dev/null",
        "-S /bin/bash",
    ]
    # qsub stops reading directives at the first command.
    assert script.splitlines()[2:10] == directives(script) == [f"#PBS {line}" for line in expected]


@pytest.mark.parametrize(("walltime", "seconds"), [("00:01:00", 60), ("90m", 5400), ("2-00:00:00", 172800)])
def test_workers_retire_before_walltime(cluster_file, walltime, seconds):
    script = preview_script(read_settings(cluster_file(walltime=walltime)))
    lifetime, stagger = map(int, re.search(r"--lifetime (\d+)s --lifetime-stagger (\d+)s", script).groups())
    assert seconds / 2 <= lifetime - stagger < lifetime + stagger <= seconds - 15


def test_values_reach_the_worker_as_text(cluster_file, tmp_path):
    awkward = 'it\'s $(echo 1) `echo 2`; a "b" 100%'
    folder = tmp_path / awkward
    folder.mkdir()
    python = folder / "python"
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@" "threads=$OMP_NUM_THREADS,$NUMBA_NUM_THREADS"\n')
    python.chmod(0o700)
    file = cluster_file(
        cores=4, processes=2, python=str(python), scratch=f"$NODE_DISK/{awkward}", modules=["a/1;b", "module purge"]
    )
    script = job_script(read_settings(file), address="tls://node:1", folder=folder, log=folder / "w.log")
    environment = {"NODE_DISK": "/local disk", "OMP_NUM_THREADS": "64", "PATH": "/usr/bin:/bin"}
    subprocess.run(["bash", "-c", f'module() {{ echo "module $*"; }}\n{script}'], env=environment, check=True)
    seen = (folder / "w.log").read_text().splitlines()
    assert {"module load a/1;b", "module purge", "threads=1,1"} <= set(seen)
    values = [seen[seen.index(option) + 1] for option in ("--local-directory", "--tls-key", "--nthreads", "--nworkers")]
    assert values == [f"/local disk/{awkward}", str(folder / "key.pem"), "2", "2"]


def test_other_options_of_dask_jobqueue_pass_through(cluster_file):
    options = {"job-extra-directives": ["--qos=long"], "death_timeout": 5, "job_script_prologue": ["source env.sh"]}
    settings = read_settings(cluster_file(n_workers=3, scheduler_options={"dashboard_address": ":9000"}, **options))
    assert (settings.jobs, settings.dashboard_port, settings.scheduler_options) == (3, 9000, {})
    assert all(part in preview_script(settings) for part in ("#SBATCH --qos=long", "timeout 5", "\nsource env.sh\n"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"waltime": "1h"}, "unknown key 'waltime'; did you mean 'walltime'"),
        ({"resource_spec": "nodes=1"}, "unknown key 'resource_spec'"),
        ({"scheduler": "lsf"}, "slurm, pbs, torque"),
        ({"cores": None}, "needs 'cores'"),
        ({"cores": 1.5}, "whole number"),
        ({"cores": 3, "processes": 2}, "shared equally"),
        ({"memory": 8000}, "a number and a unit"),
        ({"memory": "300MB"}, "at least 600MB"),
        ({"walltime": "30:00"}, "HH:MM:SS"),
        ({"queue": "main\necho"}, "one line"),
        ({"account": "lab --exclusive"}, "only letters"),
        ({"security": False}, "always uses TLS"),
        ({"scheduler_options": {"protocol": "tcp"}}, "always uses TLS"),
        ({"scheduler_options": {"prot": 1}}, "did you mean 'port'"),
        ({"dashboard": "public"}, "true, false or a port"),
    ],
)
def test_mistakes_are_named_with_the_file(cluster_file, change, message):
    with pytest.raises(InputError, match=rf"cluster\.yaml: .*{message}"):
        read_settings(cluster_file(**change))


@pytest.mark.parametrize(
    ("text", "message"), [(PLAIN + "cores: 2", "given twice"), ("", "key: value"), ("a: [", "not valid YAML")]
)
def test_malformed_files(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_settings(tmp_path / "c.yaml")


@pytest.mark.parametrize("name", ["slurm", "pbs", "torque"])
def test_the_shipped_files_work_with_every_option_switched_on(deploy, tmp_path, name):
    first, rest = (deploy / f"{name}.yaml").read_text().split("\n", 1)
    (tmp_path / "c.yaml").write_text(f"{first}\n{re.sub(r'(?m)^# ', '', rest)}")
    script = preview_script(read_settings(tmp_path / "c.yaml"))
    assert all(part in script for part in ("-A my-project", "--interface ib0", '"${TMPDIR}"', "module load python"))
    subprocess.run(["bash", "-n"], input=script, text=True, check=True)


def test_pbs_answers(tmp_path, monkeypatch):
    qstat = tmp_path / "qstat"
    qstat.write_text(
        """#!/bin/sh
case $2 in
1) printf 'Job Id: 1.pbs\\n    job_state = Q\\n    comment = Not Running: Insufficient amo\\n\\tunt of ncpus\\n';;
2) printf 'Job Id: 2.pbs\\n    job_state = C\\n';;
3) exit 35;;
*) echo 'cannot connect to server' >&2; exit 1;;
esac"""
    )
    qstat.chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    waiting = queues.JobState(running=False, reason="Not Running: Insufficient amount of ncpus")
    assert queues.QUEUES["pbs"].states(["1", "2", "3"]) == {"1": waiting}
    with pytest.raises(RunError, match="cannot connect"):
        queues.QUEUES["pbs"].states(["4"])
    with pytest.raises(RunError, match="no qsub command"):
        queues.QUEUES["pbs"].submit(qstat)


def test_ctrl_c_still_interrupts_after_the_import():
    code = (
        "import signal as s; s.signal(2, s.default_int_handler); import elpgv_dist.clusters.queues; s.raise_signal(2)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == -signal.SIGINT
