"""What `bitstream` decides. Place and route takes minutes, so the benchmark runs the real tools."""

import json
import re
from types import SimpleNamespace

import pytest
from amaranth.back import rtlil

from shiftloom.codegen import bitstream
from shiftloom.codegen.bundle import KernelDesign, write_bundle
from shiftloom.hdl.board.ulx3s import CLOCKS_HZ, PINS, Ulx3s
from shiftloom.hdl.classifier import REGISTERS
from shiftloom.host.link import BAUD, identity
from shiftloom.host.manifest import load_manifest


@pytest.fixture
def bundle(tmp_path):
    write_bundle(tmp_path / "b", [KernelDesign("k", REGISTERS, 32, {"k.v": "module k;\n"})])
    return tmp_path / "b"


@pytest.mark.parametrize("hz", CLOCKS_HZ[::3])
def test_the_pll_and_the_uart_suit_the_clock(bundle, hz):
    config = bitstream.board_config(bundle, load_manifest(bundle).kernel(), hz / 1e6, 4)
    assert hz / config.baud_divisor == pytest.approx(BAUD, rel=0.015)
    top = Ulx3s(config)
    assert set(top.signature.members) == set(PINS)
    found = dict(re.findall(r"parameter \\(CLK\w+_DIV) (\d+)", rtlil.convert(top)))
    assert 25e6 / int(found["CLKI_DIV"]) * int(found["CLKFB_DIV"]) == hz
    assert 400e6 <= hz * int(found["CLKOP_DIV"]) <= 800e6


def test_the_identity_follows_the_verilog_but_not_its_line_ends(bundle):
    def identity_of(text):
        (bundle / "rtl/k.v").write_bytes(text)
        return identity(bundle, load_manifest(bundle).kernel())

    assert identity_of(b"8'h01;\n") == identity_of(b"8'h01;\r\n") != identity_of(b"8'h02;\n")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--board", "arty"], "ulx3s-85f"),
        (["--clock-mhz", "60"], "62.5"),
        (["--memory-kib", "48"], "48 KiB"),
        (["-n", "other"], "no kernel named"),
    ],
)
def test_a_bad_option_is_refused_with_the_choices(cli, bundle, options, message):
    outcome = cli("bitstream", bundle, *options)
    assert outcome.status == 2 and message in outcome.err


@pytest.mark.parametrize(
    ("multipliers", "fmax_mhz", "message"), [(157, 99, "157 multipliers"), (1, 49.9, "49.9 MHz")]
)
def test_a_design_too_large_or_too_slow_gives_no_file(
    cli, bundle, monkeypatch, multipliers, fmax_mhz, message
):
    netlist = bundle.with_name("netlist.json")
    cells = {f"cell{n}": {"type": "MULT18X18D"} for n in range(multipliers)}
    netlist.write_text(json.dumps({"modules": {"k_ulx3s": {"cells": cells}}}))
    monkeypatch.setattr(bitstream, "synthesize", lambda *_: netlist)
    monkeypatch.setattr(bitstream, "route", lambda *_: SimpleNamespace(fmax_mhz=fmax_mhz))
    outcome = cli("bitstream", bundle)
    assert outcome.status == 1 and message in outcome.err
    assert not list(bundle.glob("*.bit"))
