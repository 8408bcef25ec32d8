import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from amaranth.hdl import Cat, Module, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import Component, In, Out

from shiftloom import InputError
from shiftloom.codegen.tools import require_tool
from shiftloom.codegen.verilog import to_verilog
from shiftloom.codegen.verilog_names import check_module_name
from shiftloom.hdl.stream import Skid


def test_the_bytes_depend_on_neither_the_hash_seed_nor_the_folder(tmp_path):
    program = "from toy import Toy; print(*Toy().rtl('toy').values())"
    tests = Path(__file__).parent.parent

    def emit(seed, folder):
        environment = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(tests)}
        return subprocess.check_output([sys.executable, "-c", program], env=environment, cwd=folder)

    verilog = emit("1", tmp_path)
    assert verilog == emit("2", tests)
    assert not re.search(rb"\.py|\.cc|Yosys|\\\S+\[\d+\] |\[-1:0\]", verilog)


class Awkward(Component):
    """No input changes after time 0, nothing has been read yet, and some values have no bits."""

    steady: In(1)
    o: Out(7)

    def elaborate(self, platform):
        m = Module()
        m.submodules.table = table = Memory(shape=1, depth=2, init=[1, 1])
        chosen, nothing = Signal(), Signal(0)
        with m.If(Signal(init=1) & Signal(init=1, name="alias[0]")):
            m.d.comb += chosen.eq(self.steady)
        partly = Signal(3)  # a process, a plain copy and a constant drive one wire
        m.d.comb += partly[1:].eq(Cat(self.steady, 1))
        with m.If(self.steady):
            m.d.comb += partly[0].eq(1)
        unread = table.read_port().data
        m.d.comb += self.o.eq(Cat(chosen, unread, nothing.all(), nothing.any(), partly))
        return m


@pytest.mark.parametrize("language", ["-g2005", "-g2012"])
def test_nothing_is_unknown_at_time_zero_in_icarus(language, tmp_path):
    (tmp_path / "top.v").write_text(
        to_verilog(Awkward(), "awkward")
        + "module top; reg one = 1; wire [6:0] o; awkward a(.steady(one), .o(o), .clk(1'b0));\n"
        + 'initial #1 $display("%b", o); endmodule\n'
    )
    icarus = require_tool("iverilog")
    where = {"cwd": tmp_path, "env": icarus.environment()}
    subprocess.run([icarus.path, language, "top.v"], check=True, **where)
    assert subprocess.check_output(["vvp", "a.out"], **where) == b"1110101\n"


def test_submodules_get_plain_and_distinct_names():
    class Several(Component):
        o: Out(3)

        def elaborate(self, platform):
            m = Module()
            for bit, name in enumerate(["a/b", "a_b", "a-b"]):
                m.submodules[name] = skid = Skid(1)
                m.d.comb += self.o[bit].eq(skid.o.valid)
            return m

    names = re.findall(r"^module (\S+)\(", to_verilog(Several(), "top"), re.MULTILINE)
    assert sorted(names) == ["top", "top__a_b", "top__a_b_", "top__a_b__"]


@pytest.mark.parametrize(
    "name", ["", "1st", "a b", "a;b", "naïve", "a__b", "a_", "a\n", "module", "logic", "a" * 49]
)
def test_a_name_that_a_tool_would_refuse_is_refused_first(name):
    with pytest.raises(InputError, match="can't name a kernel"):
        check_module_name(name)


def test_it_works_in_two_gigabytes_of_addresses():
    program = """if True:
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))
        from shiftloom.codegen.verilog import to_verilog
        from shiftloom.hdl.stream import Skid
        print(to_verilog(Skid(1), "buffer"))"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    printed = subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
    assert printed.startswith("module buffer(")
