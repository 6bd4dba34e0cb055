"""Options past their limits are refused before any long work, and leave nothing behind."""

import pytest

import elpgv_dist as ed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": 10**10, "variants": 100}, "--samples is 10,000,000,000, which is past the limit"),
        ({"samples": 100, "variants": 10**12}, "--variants is .* past the limit"),
        ({"samples": 100, "variants": 100, "family_size": 10**30}, "--family-size is .* past the limit"),
        ({"samples": 100, "variants": 100, "replicates": 10**9}, "--replicates is .* past the limit"),
        ({"samples": 10**7, "variants": 100, "replicates": 1000}, "fewer --replicates"),
        ({"samples": 10**7, "variants": 2 * 10**7, "dosages": True}, "needs 200 TB of disk.*--out"),
    ],
)
def test_simulate(tmp_path, options, message):
    with pytest.raises(ed.InputError, match=message):
        ed.simulate(out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [({"repeats": 10**9}, "--repeats must be .* at most 10,000"), ({"iterations": 10**12}, "--iterations is")],
)
def test_cross_validate(herd, tmp_path, options, message):
    with pytest.raises(ed.InputError, match=message):
        ed.cross_validate(herd.bed, herd.table, traits=["fat"], out=tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())
