"""A bundle in other people's tools: Verilator's linter, and Vivado's commands under tclsh."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from amaranth.hdl import Module
from amaranth.sim import Simulator
from small_classifier import small_data, small_model

from shiftloom import generate
from shiftloom.codegen.bundle import kernel_design, write_bundle
from shiftloom.codegen.tools import require_tool
from shiftloom.hdl.dma import ReadPort, WritePort
from shiftloom.hdl.registers import Register, RegisterMap, pointer
from shiftloom.hdl.shell import Core, Kernel

REGISTERS = RegisterMap(
    [
        Register("flag", 1, ""),
        pointer("source", ""),
        Register("strides", 40, "", count=2),
        pointer("target", "", output=True),
    ]
)


class Idle(Core):
    def __init__(self):
        super().__init__(REGISTERS, bus_width=64, readers=[ReadPort()], writer=WritePort())

    def elaborate(self, platform):
        return Module()


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vendor") / "a [bundle] $é"
    write_bundle(folder, [kernel_design("idle", Kernel(Idle()))])
    return folder


@pytest.fixture(scope="module")
def classifier(tmp_path_factory):
    folder, images = tmp_path_factory.mktemp("vendor") / "classifier", small_data()["images"]
    options = {"mean": 0.5, "std": 0.25, "cycles_per_image": 200, "min_agreement": 0}
    return generate(small_model(), folder, calibration=images, **options).path


def lint(*arguments):
    verilator = require_tool("verilator")
    command = [verilator.path, "--lint-only", "-Wall", *arguments]
    return subprocess.run(command, env=verilator.environment(), capture_output=True, text=True)


def test_two_kernels_pass_the_linter_in_one_design(classifier, operator, tmp_path):
    files = []
    for bundle in classifier, operator:
        copy = shutil.copytree(bundle / "rtl", tmp_path / f"rtl{len(files)}")
        files += [copy / "waivers.vlt", *sorted(copy.glob("*.v"))]
    outcome = lint(*files)
    assert (outcome.returncode, outcome.stderr) == (0, "")

    (theirs := tmp_path / "shifter.v").write_text(
        "module shifter(input [1:0] a, output b);\n  assign b = a;\nendmodule\n"
    )
    assert "WIDTHTRUNC" in lint(*files, theirs, "--top-module", "shifter").stderr


def test_module_names_carry_the_kernels_name(classifier):
    verilog = "".join(file.read_text() for file in (classifier / "rtl").glob("*.v"))
    names = re.findall(r"^module (\S+?)\(", verilog, re.MULTILINE)
    assert len(set(names)) == len(names) > 20
    assert all(re.fullmatch(r"shift(_\w+)?", name) for name in names)


@pytest.fixture(scope="module")
def calls(operator):
    """What the packaging script asks of Vivado."""
    environment = require_tool("verilator").environment() | {"LC_ALL": "C.UTF-8"}
    tclsh = shutil.which("tclsh", path=environment["PATH"])
    if tclsh is None:
        pytest.skip("there is no tclsh")
    command = [tclsh, Path(__file__).with_name("vivado.tcl"), operator / "vendor/idle.tcl"]
    printed = subprocess.check_output([*command, "some-part", "/out"], env=environment, text=True)
    return [line.split("\t") for line in printed.splitlines()]


def packaged_registers(calls):
    """Each register's name, with its properties and its pointer's bus."""
    registers = {}
    for _, key, value, target in (call for call in calls if call[0] == "set_property"):
        if owner := re.search(r"ipx::add_register:(\w+)", target):
            key = "bus" if "ASSOCIATED_BUSIF" in target else key
            registers.setdefault(owner[1], {})[key] = value
    return registers


def test_the_script_packages_the_sources_as_an_object(calls, operator):
    assert ["add_files", "-norecurse", f"{{{operator / 'rtl/idle.v'}}}"] in calls
    names = [call[0] for call in calls]
    assert names.index("ipx::save_core") < names.index("package_xo")
    _, _, *options = calls[names.index("package_xo")]
    assert dict(zip(options[::2], options[1::2], strict=True)) == {
        "-xo_path": "/out/idle.xo",
        "-kernel_name": "idle",
        "-ctrl_protocol": "ap_ctrl_hs",
        "-ip_directory": "/out/idle_ip",
    }


def test_every_port_of_the_verilog_is_in_a_packaged_interface(calls, operator):
    verilog = (operator / "rtl/idle.v").read_text()
    top = re.search(r"^module idle\(.*?^endmodule", verilog, re.MULTILINE | re.DOTALL)[0]
    ports = {name: bits for bits, name in re.findall(r"(?:in|out)put (\[.*\] )?(\w+);", top)}
    signals = {call[1] for call in calls if call[0] == "ipx::infer_bus_interface"}
    buses = {call[2] for call in calls if call[1:2] == ["-busif"] and call[4] == "ap_clk"}
    assert signals == {"ap_clk", "ap_rst_n", "interrupt"}
    assert buses == {"s_axi_control", "m_axi_gmem"}

    lite = ["awaddr", "wdata", "wstrb", "bresp", "araddr", "rdata", "rresp"]
    lite += [channel + end for channel in ("aw", "w", "b", "ar", "r") for end in ("valid", "ready")]
    burst = ["id", "len", "size", "burst", "cache", "prot"]
    full = [*lite, "wlast", "rlast", "bid", "rid", *(a + b for a in ("aw", "ar") for b in burst)]
    expected = {f"s_axi_control_{name}" for name in lite} | {f"m_axi_gmem_{name}" for name in full}
    assert set(ports) == expected | signals
    assert ports["m_axi_gmem_awaddr"] == ports["m_axi_gmem_araddr"] == "[63:0] "


def test_each_packaged_offset_reaches_its_argument_in_the_hardware(calls):
    registers = packaged_registers(calls)
    assert registers["CTRL"] == {"address_offset": "0x000", "size": "32"}
    pointers = {name: found["bus"] for name, found in registers.items() if "bus" in found}
    assert pointers == {"source": "m_axi_gmem", "target": "m_axi_gmem"}
    values = {
        "flag": 1,
        "source": 0x1122_3344_5566_7788,
        "strides_0": 0xAB_0000_0001,
        "strides_1": 0xCD_0000_0002,
        "target": 0x99AA_BBCC_DDEE_FF00,
    }
    assert list(registers) == ["CTRL", "GIER", "IP_IER", "IP_ISR", *values]
    kernel = Kernel(Idle())

    async def bench(ctx):
        bus, args = kernel.s_axi_control, kernel.core.args
        for signal in bus.awvalid, bus.wvalid, bus.bready, bus.wstrb:
            ctx.set(signal, -1)
        for name, value in values.items():
            for word in range(int(registers[name]["size"]) // 32):
                ctx.set(bus.awaddr, int(registers[name]["address_offset"], 16) + 4 * word)
                ctx.set(bus.wdata, value >> 32 * word)
                await ctx.tick().until(bus.awready)
        fields = [args.flag, args.source, *args.strides, args.target]
        assert [ctx.get(field) for field in fields] == list(values.values())

    simulator = Simulator(kernel)
    simulator.add_clock(1e-8)
    simulator.add_testbench(bench)
    simulator.run()
