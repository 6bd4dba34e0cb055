import pytest
from click.testing import CliRunner

from elpgv_dist.cli import elpgv as command
from tests.commands.herd import make_herd


@pytest.fixture
def herd(tmp_path, monkeypatch):
    """herd.bed and traits.csv, in the current folder."""
    monkeypatch.chdir(tmp_path)
    return make_herd(tmp_path)


@pytest.fixture
def elpgv():
    """Run a command line in this process. An error that the command doesn't handle fails the test."""

    def run(line, status=0):
        result = CliRunner().invoke(command, line, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
