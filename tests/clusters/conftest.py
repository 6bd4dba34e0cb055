import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml

DEPLOY = Path(__file__).resolve().parents[2] / "deploy"
SMALL_JOB = {"scheduler": "slurm", "cores": 1, "memory": "2GB", "walltime": "00:20:00"}


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value


class Slurm:
    """A real SLURM in namespaces of its own. Commands run inside them, in `folder`, which is also their home."""

    def __init__(self, folder):
        self.folder = folder
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.environment = {**os.environ, "HOME": str(folder), "PATH": path}
        holder = [DEPLOY / "one-node-slurm", "sh", "-c", 'echo "$SLURM_CONF"; read -r line']
        self._holder = subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.environment["SLURM_CONF"] = self._holder.stdout.readline().strip()
        assert self.environment["SLURM_CONF"], "SLURM did not start"
        self._init = psutil.Process(self._holder.pid).children()[0].children()[0]

    def close(self):
        self._holder.communicate("\n")

    def start(self, *command):
        enter = ["nsenter", f"--target={self._init.pid}", "--pid", "--net", "--uts", "--mount", f"--wd={self.folder}"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        return subprocess.Popen([*enter, *map(str, command)], env=self.environment, text=True, **pipes)

    def run(self, *command, status=0):
        return self.finish(self.start(*command), status)

    def finish(self, process, status=0):
        output = process.communicate(timeout=600)[0]
        assert process.returncode == status, output
        assert status == 0 or "Traceback" not in output.partition("log ends with")[0], output
        return output

    def signal(self, process, number: signal.Signals):
        psutil.Process(process.pid).children()[0].send_signal(number)

    def jobs(self, *filters):
        return self.run("squeue", "--noheader", "--format=%i", *filters).split()

    def assert_nothing_left(self):
        assert self.jobs("--states=PENDING,RUNNING") == []
        wait_until(lambda: not self.jobs())
        assert list(self.folder.glob(".cache/elpgv_dist/*")) == []


@pytest.fixture
def slurm(require, tmp_path):
    path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    for program in ("slurmctld", "slurmd", "munged", "qsub", "ip", "unshare", "nsenter"):
        require(shutil.which(program, path=path), f"{program} is not installed; run .ci/install-slurm")
    isolated = subprocess.run(["unshare", "--pid", "--fork", "--net", "true"], capture_output=True)
    require(isolated.returncode == 0, "SLURM needs namespaces of its own, and so root")
    running = Slurm(tmp_path)
    yield running
    running.close()


@pytest.fixture
def cluster_file(tmp_path):
    """Write a cluster file of one small SLURM job, with some keys changed."""

    def write(**changes):
        path = tmp_path / "cluster.yaml"
        path.write_text(yaml.safe_dump({**SMALL_JOB, **changes}))
        return path

    return write


@pytest.fixture
def deploy():
    return DEPLOY


@pytest.fixture
def until():
    """Wait for a condition, and give its value."""
    return wait_until
