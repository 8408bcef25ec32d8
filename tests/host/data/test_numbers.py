import gzip

import numpy as np
import pytest

from shiftloom import InputError
from shiftloom.host.data import numbers, read_numbers

VALUES = [1.5, -2.0, 3e-4, 4.0, 0.25, 6.0]


@pytest.fixture
def read(tmp_path):
    def call(text):
        (tmp_path / "values").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_numbers(tmp_path / "values")

    return call


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,3e-4,4,0.25,6",
        "1.5\n-2\n3E-04\n+4\n.25\n6.\n",
        "1.5, -2,\n3e-4, 4, 0.25,\n6,\n",
        "1.5;-2;3e-4\r\n4;0.25;6\r\n",
        "1.5\t-2\t3e-4\r4\t0.25\t6",
        "1.5 | -2 | 3e-4\n\n\n4 | 0.25 | 6\n",
        "\ufeffa,b,c\n1.5,-2,3e-4\n,,\n4,0.25,6\n",
        "Weights of 2 layers\n\n1x1,1x2,1x3\n1.5,-2,3e-4\n4,0.25,6\n",
        '"a","b","c"\n"1.5","-2","3e-4"\n"4","0.25","6"\n',
        ",0,1,2\n0,1.5,-2,3e-4\n1,4,0.25,6\n",
        "# saved by NumPy, 2 rows\n1.5 -2 3e-4\n4 0.25 6\n",
        "{{1.5f, -2.f, 3e-4F},\n {4.0f, 0.25f, 6.0f},\n};",
        "#pragma once\nconst float w[2][3] = { /* 2 rows */\n{1.5,-2,3e-4}, // 1\n{4,.25,6}};",
        "[[1.5, -2, 3e-4],\n [4, 0.25, 6]]",
    ],
)
def test_every_spelling_gives_the_same_numbers(read, text):
    assert read(text).tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,5;2,5\n", "line 1: a comma may be a decimal mark"),
        ('1,2\n"1,5","2,5"\n', "line 2: a comma may be a decimal mark"),
        ("1,2,3\n4,,6\n", "line 2: a cell is empty"),
        ("1,2,3\n,5,6\n", "line 2: a cell is empty"),
        ("1\t\t3\n", "line 1: a cell is empty"),
        ("a,b\n1,2\n\n3,x4\n", "line 4: 'x4' is not a number"),
        ("l.5,2,3\n4,5,6\n", "line 1: 'l.5' is not a number"),
        ("1.5x\n2\n", "line 1: '1.5x' is not a number"),
        ("1,2\n3,#N/A\n5,6\n", "line 2: '#N/A' is not a number"),
        ("label\nn/a\n2\n", "line 2: 'n/a' is not a number"),
        ("label\n#DIV/0!\n2\n", "line 2: '#DIV/0!' is not a number"),
        ("−1\n2\n", "line 1: '−1' is not a number"),
        ("label,file\n1,a.png\n", "line 2: 'a.png' .* remove the column 'file'"),
        ("a,b\n", "no numbers"),
        ("", "no numbers"),
        ("1,99999999999999999999", "beyond 64 bits"),
        ("1,2".encode("utf-16"), "UTF-8"),
    ],
)
def test_what_is_unclear_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_integers_stay_exact_and_special_floats_survive(read):
    assert read(f"{2**62 + 1}, -7").tolist() == [2**62 + 1, -7]
    np.testing.assert_equal(read("nan\ninf\n-Infinity\n"), [np.nan, np.inf, -np.inf])
    assert np.signbit(read("-0 1")[0])


def test_the_limit_holds_for_packed_text(tmp_path, monkeypatch):
    monkeypatch.setattr(numbers, "MAX_TEXT_BYTES", 2**20)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"0," * 2**20))
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_numbers(tmp_path / "a.csv.gz")
