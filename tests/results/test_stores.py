import numpy as np
import pytest
import zarr
from numcodecs import Pickle

from elpgv_dist.errors import InputError
from elpgv_dist.results.stores import Store, write_arrays

HEADER = {"format": "test", "format_version": 1}


def test_arrays_of_any_shape_come_back(tmp_path):
    arrays = {"text": np.array(["é", ""], object), "zeros": np.zeros((3, 2), np.float32), "none": np.empty((0, 4))}
    arrays |= {"scalar": np.array(2.5), "flags": np.array([True, False])}
    write_arrays(tmp_path / "store", HEADER, {f"group/{name}": values for name, values in arrays.items()})
    read = Store.open(tmp_path / "store", "test", 1).group("group")
    assert read.keys() == arrays.keys()
    for name, values in arrays.items():
        np.testing.assert_array_equal(read[name], values, strict=True)


def test_a_pickled_array_is_refused(tmp_path):
    write_arrays(tmp_path / "store", HEADER, {})
    zarr.open_group(tmp_path / "store").array("group/names", np.array([{}], object), object_codec=Pickle())
    with pytest.raises(InputError, match="codec 'pickle'"):
        Store.open(tmp_path / "store", "test", 1).group("group")


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:40])])
def test_a_lost_or_cut_chunk_is_never_read_as_numbers(tmp_path, damage):
    write_arrays(tmp_path / "store", HEADER, {"group/effects": np.random.default_rng(0).normal(size=500)})
    damage(tmp_path / "store/group/effects/0")
    with pytest.raises(InputError, match="damaged or incomplete"):
        Store.open(tmp_path / "store", "test", 1).group("group")
