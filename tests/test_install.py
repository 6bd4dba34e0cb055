"""The package, installed away from the checkout in a folder that it can't write to, runs its demo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from numba.core.caching import UserWideCacheLocator

ROOT = Path(__file__).resolve().parents[1]
COMPILED_AFRESH = "codes"


def run(*command, **options):
    done = subprocess.run([str(part) for part in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    (built,) = folder.glob("*.whl")
    return built


def git_url(folder):
    """A repository of the files as they are now, which need not be committed."""
    shutil.copytree(ROOT / "elpgv_dist", folder / "elpgv_dist", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message", "Release"]):
        run(*git, *step)
    return f"git+{folder.as_uri()}"


def make_read_only(package):
    """Root ignores permissions, so a file also takes the place of each folder that Python and numba would write."""
    for folder in {module.parent for module in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
        folder.chmod(0o555)


def lend_kernels(package, cache):
    """Spare the run a minute of compiling. Kernels are named after their source, so the checkout's serve any copy."""
    for kernel in (ROOT / "elpgv_dist").rglob("*.nbc"):
        if not kernel.name.startswith(f"{COMPILED_AFRESH}."):
            module = package / kernel.parents[1].relative_to(ROOT / "elpgv_dist") / "__init__.py"
            folder = cache / "numba" / UserWideCacheLocator.get_suitable_cache_subpath(str(module))
            folder.mkdir(parents=True, exist_ok=True)
            (folder / kernel.name).unlink(missing_ok=True)
            shutil.copy(kernel, folder)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Both installs take the same place in turn, so the second finds whatever the first had to compile."""
    return tmp_path_factory.mktemp("home")


@pytest.fixture(params=[wheel, git_url])
def installed(request, home, tmp_path):
    site, source = home / "site", request.param(tmp_path / "source")
    options = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache", "--python", sys.executable]
    run(sys.executable, "-m", "uv", "pip", "install", *options, "--target", site, source)
    make_read_only(site / "elpgv_dist")
    yield site
    run("chmod", "-R", "u+w", site)
    shutil.rmtree(site)


def test_the_demo_runs(installed, home, tmp_path):
    package, cache = installed / "elpgv_dist", home / "cache"
    lend_kernels(package, cache)
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    away = {"cwd": tmp_path, "env": environment | {"PYTHONPATH": str(installed), "XDG_CACHE_HOME": str(cache)}}
    files = set(package.rglob("*"))

    origin = run(sys.executable, "-c", "import elpgv_dist; print(elpgv_dist.__path__[0])", **away)
    printed = run(installed / "bin" / "elpgv", "demo", "--out", "demo", **away)

    assert Path(origin.strip()) == package
    assert "candidates" in printed
    assert pd.read_csv(tmp_path / "demo" / "predictions.csv")["ensemble"].notna().sum() == 600
    assert (tmp_path / "demo" / "report.html").is_file()
    assert set(package.rglob("*")) == files
    assert list(cache.rglob(f"{COMPILED_AFRESH}.*.nbc")), "new kernels go to the user's cache"
