import pytest

from elpgv_dist.errors import InputError, RunError
from elpgv_dist.results.folder import output_folder


def run(out, identity, name="a.csv", *, overwrite=False, failure=None):
    """Returns whether the results were already there."""
    with output_folder(out, [name], overwrite=overwrite) as folder:
        if folder.claim(identity):
            return True
        with folder.publish(identity, {"run": identity}) as stage:
            (stage / name).write_text(identity)
            if failure:
                raise failure
    return False


def shown(folder):
    return {path.name for path in folder.iterdir() if not path.name.startswith(".")} - {"elpgv.log"}


def test_the_same_run_returns_at_once_and_another_needs_overwrite(tmp_path):
    assert [run(tmp_path, "one"), run(tmp_path, "one")] == [False, True]
    with pytest.raises(InputError, match=r"other inputs or options.*--overwrite"):
        run(tmp_path, "two")
    assert (tmp_path / "a.csv").read_text() == "one"


def test_a_deleted_result_is_made_again(tmp_path):
    run(tmp_path, "one")
    (tmp_path / "a.csv").unlink()
    assert not run(tmp_path, "one")
    assert (tmp_path / "a.csv").exists()


def test_overwriting_removes_our_old_files_and_no_others(tmp_path):
    (tmp_path / "notes.csv").write_text("mine")
    run(tmp_path, "one")
    run(tmp_path, "two", "b.csv", overwrite=True)
    assert shown(tmp_path) == {"notes.csv", "b.csv", "summary.json"}


def test_a_strangers_file_of_our_name_is_not_replaced(tmp_path):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already has a\.csv"):
        run(tmp_path, "one")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("failure", [InputError("bad"), OSError("full"), KeyboardInterrupt()])
def test_earlier_results_outlast_a_failed_overwrite(tmp_path, failure):
    run(tmp_path, "one")
    with pytest.raises(type(failure)):
        run(tmp_path, "two", overwrite=True, failure=failure)
    assert run(tmp_path, "one")
    assert (tmp_path / "a.csv").read_text() == "one"


def test_bad_input_leaves_nothing_behind(tmp_path):
    with pytest.raises(InputError):
        run(tmp_path / "new/run", "one", failure=InputError("bad"))
    assert not list(tmp_path.iterdir())


def test_a_second_run_is_turned_away_while_the_first_holds_the_folder(tmp_path):
    with output_folder(tmp_path, []), pytest.raises(RunError, match="in use by another run"):
        run(tmp_path, "two", overwrite=True)
    assert not shown(tmp_path)
