import pytest

from elpgv_dist.errors import InputError, RunError
from elpgv_dist.runtime.folder import open_output


def run(out, identity, name="a.csv", *, overwrite=False, failure=None, command="fit"):
    """Returns whether the results were already there."""

    def write(stage):
        (stage / name).write_text(identity)
        if failure:
            raise failure

    with open_output(command, out, [name], overwrite) as output:
        if output.finished(identity):
            return True
        output.publish({"run": identity}, write)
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


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_strangers_file_of_our_name_is_not_replaced(tmp_path, overwrite):
    (tmp_path / "a.csv").write_text("mine")
    with pytest.raises(InputError, match=r"already has a\.csv"):
        run(tmp_path, "one", overwrite=overwrite)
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
    with open_output("fit", tmp_path, []), pytest.raises(RunError, match="in use by another run"):
        run(tmp_path, "two", overwrite=True)
    assert not shown(tmp_path)


def test_another_commands_results_are_not_replaced(tmp_path):
    run(tmp_path, "one")
    with pytest.raises(InputError, match="results of `fit`"):
        run(tmp_path, "two", "b.csv", overwrite=True, command="predict")
    assert run(tmp_path, "one")


def test_an_emptied_result_is_made_again(tmp_path):
    run(tmp_path, "one")
    (tmp_path / "a.csv").write_text("")
    assert [run(tmp_path, "one"), (tmp_path / "a.csv").read_text()] == [False, "one"]


@pytest.mark.parametrize("name", ["a.csv", "summary.json"])
def test_a_changed_result_is_not_finished_and_outlasts_overwriting(tmp_path, name):
    run(tmp_path, "one")
    for number, edited in enumerate(["on", "ONE"], 1):
        (tmp_path / name).write_text(edited)
        with pytest.raises(InputError, match=f"{name} has been edited or damaged"):
            run(tmp_path, "one")
        run(tmp_path, "one", overwrite=True)
        assert {path.name: path.read_text() for path in (tmp_path / f"replaced-{number}").iterdir()} == {name: edited}
        assert run(tmp_path, "one")


@pytest.mark.parametrize("content", [None, b"", b'{"version": 2, "ru', b"[]", b'{"run": "one", "files": 3}', b"\xff\0"])
def test_overwriting_gets_past_a_damaged_record(tmp_path, content):
    run(tmp_path, "one")
    (tmp_path / ".elpgv.json").unlink()
    if content is not None:
        (tmp_path / ".elpgv.json").write_bytes(content)
    with pytest.raises(InputError, match=r"lost or damaged.*--overwrite"):
        run(tmp_path, "one")
    run(tmp_path, "two", overwrite=True)
    assert run(tmp_path, "two")
    assert (tmp_path / "replaced-1/a.csv").read_text() == "one"
