import json
from dataclasses import replace

import pytest
from amaranth.hdl import unsigned

from shiftloom.codegen.circuit.parts import Resources
from shiftloom.codegen.plan import load_device
from shiftloom.codegen.synth import synth
from shiftloom.codegen.synth.cells import Depth, deepest_path, takes
from shiftloom.codegen.synth.nextpnr import route
from shiftloom.codegen.synth.yosys import synthesize
from shiftloom.codegen.verilog import to_verilog
from shiftloom.hdl.stream import Fifo
from shiftloom.host.errors import CheckError, DeviceError
from shiftloom.host.manifest import load_manifest


@pytest.fixture(scope="module")
def synthesis(small_bundle):
    return synth(small_bundle)


def test_each_layer_takes_about_what_was_planned(small_bundle, synthesis):
    _, classifier = load_manifest(small_bundle).classifier()
    for layer in classifier.layers:
        used = synthesis.parts[layer.name]
        assert used.lut == pytest.approx(layer.lut, rel=0.35)
        assert used.dsp == pytest.approx(layer.dsp, abs=2)
    assert synthesis.parts["(shift: shell)"].lut > 1000
    assert synthesis.fits


def test_the_logic_is_shallow(synthesis):
    assert 2 <= synthesis.deepest.luts <= 7
    assert synthesis.deepest.carry_chains <= 1


def test_fitting_leaves_a_tenth_of_the_luts_free(synthesis):
    tight = replace(synthesis, device=replace(synthesis.device, lut=int(synthesis.total.lut * 1.1)))
    assert not tight.fits
    with pytest.raises(CheckError, match="LUTs"):
        tight.check()


def test_the_command_writes_its_figures(small_bundle, synthesis, cli, tmp_path):
    done = cli("synth", small_bundle, "--json", tmp_path / "synth.json")
    figures = json.loads((tmp_path / "synth.json").read_text())
    assert done.status == 0
    assert "clock is assumed" in done.out
    assert figures["lut"] == sum(layer["lut"] for layer in figures["layers"]) == synthesis.total.lut
    assert (figures["fits"], figures["fmax_mhz"]) == (True, None)


def test_memory_made_of_luts_counts_and_no_cell_is_overlooked():
    assert takes("RAM64M8") == Resources(lut=8)
    assert takes("SRLC32E") == Resources(lut=1)
    with pytest.raises(DeviceError, match="URAM288"):
        takes("URAM288")


def test_a_carry_chain_counts_once_and_a_register_ends_the_path():
    def cell(kind, output, **inputs):
        pins = {"O": [output]} | {pin: [bit] for pin, bit in inputs.items()}
        directions = {pin: "output" if pin == "O" else "input" for pin in pins}
        return {"type": kind, "connections": pins, "port_directions": directions}

    cells = {
        "before": cell("LUT6", 1, I0=0),
        "register": cell("FDRE", 2, D=1),
        "first": cell("LUT2", 3, I0=2),
        "low": cell("CARRY4", 4, S=3),
        "high": cell("CARRY4", 5, CI=4, S=2),
        "last": cell("LUT3", 6, I0=5),
    }
    assert deepest_path(cells) == Depth(luts=2, carry_chains=1, end="last")


def test_routing_reports_a_clock_and_its_path(tmp_path):
    source = tmp_path / "fifo.v"
    source.write_text(to_verilog(Fifo(unsigned(8), 16), "fifo"))
    routed = route(synthesize([source], "fifo", "ecp5"), load_device("ecp5-85f"), 100)
    assert 100 < routed.fmax_mhz < 1000
    assert routed.critical_path
