"""Install each peer when it is first needed."""

import shutil
import subprocess
import sys

from benchmarks.harness import ROOT

HOME = ROOT / "benchmarks" / ".peers"


def _run(*command):
    subprocess.run(list(map(str, command)), check=True, stdout=sys.stderr)


def rscript():
    """R with BGLR and rrBLUP, from conda-forge."""
    prefix = HOME / "r"
    if not all((prefix / "lib/R/library" / package).exists() for package in ("BGLR", "rrBLUP")):
        if not shutil.which("micromamba"):
            raise RuntimeError("BGLR and rrBLUP are installed with micromamba; put it on the path")
        _run(
            "micromamba", "create", "-y", "-p", prefix, "--override-channels", "-c", "conda-forge", "r-bglr", "r-rrblup"
        )
    return prefix / "bin/Rscript"


def janusx():
    """The folder of programs of JanusX's own environment, since it needs newer libraries than sgkit allows."""
    programs = HOME / "janusx/bin"
    if not (programs / "jx").exists():
        _run(sys.executable, "-m", "venv", programs.parent)
        _run(programs / "python", "-m", "pip", "install", "--quiet", "janusx==1.0.27")
    return programs


def debian(program, package):
    """A program from Debian. Installing it takes root, so that is left to the user."""
    if not shutil.which(program):
        raise RuntimeError(f"{program} is not on the path; install it with `apt-get install {package}`")
    return program
