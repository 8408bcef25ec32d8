"""Property tests of the operators, `simulate` and `op` on their bundles, and the examples."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from operator_bundles import bundle

from shiftloom import CheckError, InputError, generate_operators, open_device
from shiftloom.sim.operators import check_operators, simulate_operators

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("simulator", "width", "stall", "cases", "elements"),
    [
        ("verilator", 128, 0.0, 100, 60_000),
        ("verilator", 128, 0.4, 200, 3000),
        ("icarus", 64, 0.2, 4, 200),
        ("icarus", 512, 0.2, 3, 200),
    ],
)
def test_random_cases_equal_numpy(simulator, width, stall, cases, elements):
    with open_device(bundle(width), simulator, stall=stall, latency=16) as device:
        assert len(check_operators(device, seed=width, cases=cases, elements=elements)) == 4
        assert device.cycles > 100 * cases


def test_simulate_checks_an_operator_bundle(cli):
    outcome = cli("simulate", bundle(), "--seed", 3)
    assert outcome.status == 0, outcome.err
    assert "fill, gather, gather_elements, copy equals NumPy" in outcome.out


def test_simulate_finds_a_fault_in_the_verilog(tmp_path):
    broken = shutil.copytree(bundle(ops="fill"), tmp_path / "broken")
    verilog = broken / "rtl" / "fill.v"
    before, _, after = verilog.read_text().partition("assign m_axi_gmem_wstrb = ")
    assert after
    verilog.write_text(f"{before}assign m_axi_gmem_wstrb = 16'h8000 | {after}")
    with pytest.raises(CheckError, match="wrote outside its output"):
        simulate_operators(broken, simulator="icarus")


def test_a_missing_kernel_is_named():
    with open_device(bundle(ops="fill"), "icarus") as device:
        with pytest.raises(InputError, match="copy in --ops"):
            device.copy([1.0])


@pytest.mark.parametrize(
    ("ops", "width", "message"),
    [("fill,scatter", 128, "scatter"), ([], 128, "at least one"), ("fill", 32, "not 32")],
)
def test_generate_refuses_what_it_cannot_build(tmp_path, ops, width, message):
    with pytest.raises(InputError, match=message):
        generate_operators(ops, tmp_path / "ops", bus_width=width)
    assert not any(tmp_path.iterdir())


@pytest.fixture
def op(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("x.txt").write_text("1, 2, 3\n4, 5, 6.5\n")
    Path("i.txt").write_text("2 -3\n")
    Path("far.txt").write_text("2049\n")
    np.save("x.npy", np.float32([[1, 2, 3], [4, 5, 6.5]]))
    return lambda line: cli("op", *line.split(), "-b", bundle())


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("fill --shape 2,1 --value -9007199254740993 --dtype int64", "-9007199254740993 " * 2),
        ("copy --data x.npy --permute 1,0 --to bfloat16", "1.0 4.0 2.0 5.0 3.0 6.5"),
        (
            "gather --data x.npy --indices i.txt --index-shape 2 --index-dtype int16 --axis -1",
            "3.0 1.0 6.5 4.0",
        ),
        (
            "gather-elements --data x.txt --shape 2,3 --dtype float16 --indices i.txt "
            "--index-shape 2,1 --index-dtype float16 --axis 1",
            "3.0 4.0",
        ),
    ],
)
def test_op_runs_on_files(op, line, values):
    outcome = op(f"{line} -o y.txt")
    assert outcome.status == 0, outcome.err
    assert "bytes a cycle" in outcome.out
    assert Path("y.txt").read_text().splitlines() == values.split()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("copy --data x.txt", "shape and its dtype"),
        ("copy --data x.txt --shape 7 --dtype float32", "6 values"),
        ("copy --data x.txt --shape 6 --dtype int32", "can't hold 6.5"),
        ("copy --data x.npy --shape 3,2", "has the shape"),
        ("gather --data x.npy --indices far.txt --index-shape 1 --index-dtype float16", "2049"),
        ("gather --data x.npy --indices i.txt --index-shape 2 --index-dtype int32", "position"),
    ],
)
def test_op_refuses_bad_input(op, line, message):
    outcome = op(f"{line} -o y.npy")
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not Path("y.npy").exists()


def run_example(monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


def test_the_chain_example(tmp_path, monkeypatch):
    run_example(monkeypatch, "gather_chain.py", bundle(), tmp_path, "--shape", 2, 16, 8, 9)
    assert len((tmp_path / "output.txt").read_text().splitlines()) == 2 * 16 * 8 * 9


def test_the_custom_operator_example(tmp_path, monkeypatch, capsys):
    run_example(monkeypatch, "custom_operator.py", tmp_path / "clamp", "icarus")
    assert "It equals NumPy" in capsys.readouterr().out


def test_the_manuals_page(tmp_path, monkeypatch, capsys):
    page = (EXAMPLES.parent / "docs/operators.md").read_text("utf-8")
    shutil.copytree(bundle(), tmp_path / "build/ops")
    monkeypatch.chdir(tmp_path)
    exec("".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert "(2, 16, 8, 32) The copy kernel took" in capsys.readouterr().out
