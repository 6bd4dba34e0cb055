"""Text past our limits, and damage to the folder that a text file is converted into."""

import gzip

import pytest
from numpy.testing import assert_array_equal

from elpgv_dist import limits
from elpgv_dist.clusters.threads import ThreadRunner
from elpgv_dist.errors import InputError
from elpgv_dist.genotypes.opening import open_source

PED = "f a 0 0 1 -9 A A C T\nf b 0 0 2 -9 A G C C\n"
TPED = "1 p 0 5 A A A G\n"


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 20_000)
    monkeypatch.setattr(limits, "LINE_CELLS", 2_000)


@pytest.mark.parametrize("name", ["in.csv.gz", "in.map.gz", "in.tfam.gz", "in.bim.gz", "in.pvar.gz", "in.psam.gz"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("A" * 30_000, "line 1 is longer than the limit of 20,000 bytes"),
        ("0," * 3_000, "line 1 has more than the limit of 2,000 cells"),
        ("0 1\t" * 1_500, "line 1 has more than the limit of 2,000 cells"),
        ("\n" * 1_000_000, "expands to over 500 times its size"),
        ((" " * 999 + "\n") * 5_000 + "\n" * 100_000, "expands to over 500 times its size"),
    ],
    ids=["long", "commas", "spaces", "empty", "blank"],
)
def test_text_past_a_limit_is_refused(write, read, low_limits, name, text, message):
    calls = {"map": ("in.ped", PED), "tfam": ("in.tped", TPED), "bim": ("in.bed", b"l\x1b\x01\0")}
    kind = name.split(".")[1]
    path = write(name, gzip.compress(text.encode()))
    if kind != "csv":
        path = write(*calls.get(kind, ("in.pgen", b"l\x1b\x02")))
    for other, row in {"fam": "f a 0 0 1 -9\n", "psam": "#IID\na\n", "pvar": "1 p 0 5 A G\n"}.items():
        if other != kind and (other, kind) != ("fam", "psam"):
            write(f"in.{other}", row)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        read(path)


@pytest.mark.parametrize("length", [1_998, 1_999, 2_000, 3_999, 9_000])
def test_a_long_line_within_the_limits_is_whole(write, read, low_limits, length):
    name = "é" * (length - 4)
    assert list(read(write("in.csv", f"line,p,q\r\n{name},0,1\r\nb,2,1\r\n")).samples) == [name, "b"]


def test_a_compressed_table_may_be_far_longer_than_a_line(write, read, low_limits):
    text = "marker,a,b\n" + "".join(f"m{number},0,2\n" for number in range(20_000))
    assert len(read(write("in.csv.gz", gzip.compress(text.encode()))).variants) == 20_000


@pytest.mark.parametrize(
    "text",
    [
        "line,p,q\na,0,1\nb,1,LONG\nc,1,1\n",
        "line,p,LONG\na,0,1\nb,1,two\nc,1,1\n",
        'line,p,q\n"LONG",0,1\n"LONG",1,1\n',
        "marker,pos,a,b\np,LONG,0,1\nq,2,1,1\n",
    ],
)
def test_a_message_quotes_little(write, read, text):
    with pytest.raises(InputError) as error:
        read(write("in.csv", text.replace("LONG", "xy" * 100_000)))
    assert len(str(error.value)) < 600


@pytest.mark.parametrize("name", ["calls.bin", "index.pickle"])
@pytest.mark.parametrize("damage", ["cut", "changed", "removed"])
def test_a_damaged_conversion_is_made_again(write, calls, tmp_path, name, damage):
    path = write("in.csv", "line,p,q\na,0,1\nb,2,1\n")
    open_source(path, tmp_path / "work", ThreadRunner())
    (file,) = tmp_path.glob(f"work/converted-*/{name}")
    whole = file.read_bytes()
    file.unlink()
    if damage != "removed":
        file.write_bytes(whole[:-1] + (b"" if damage == "cut" else bytes([whole[-1] ^ 1])))
    assert_array_equal(calls(open_source(path, tmp_path / "work", ThreadRunner())), [[0, 2], [1, 1]])
    made = file.stat().st_ino
    open_source(path, tmp_path / "work", ThreadRunner())
    assert file.stat().st_ino == made
