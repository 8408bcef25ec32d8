"""Properties around a component, proved for all time with SymbiYosys."""

import subprocess

from amaranth.back import rtlil
from amaranth.hdl import Assert, Assume, Cat, Cover, Module, Signal, Value
from amaranth.lib.wiring import In

from shiftloom.codegen.tools import require_tool

_JOB = """\
[tasks]
prove
cover

[options]
prove: mode prove
prove: aigsmt none
cover: mode cover
cover: depth {depth}
timeout 900

[engines]
prove: abc pdr
cover: smtbmc --unroll z3

[script]
read_rtlil top.il
prep -flatten -top top

[files]
top.il
"""


class Proof:
    """Every input of `dut`, and reset, is free in every cycle unless an assumption binds it."""

    def __init__(self, dut):
        self.m = Module()
        self.m.submodules.dut = dut
        ports = [Value.cast(v) for _, member, v in dut.signature.flatten(dut) if member.flow == In]
        self._inputs = [port for port in ports if isinstance(port, Signal)]

    def free(self, shape):
        self._inputs.append(Signal(shape, name=f"free{len(self._inputs)}"))
        return self._inputs[-1]

    def past(self, value):
        earlier = Signal(Value.cast(value).shape())
        self.m.d.sync += earlier.eq(value)
        return earlier

    def balance(self, up, down, most):
        """A count that is proved to stay from 0 to `most`."""
        count = Signal(range(-1, most + 2))
        self.m.d.sync += count.eq(count + up - down)
        self.require((count >= 0) & (count <= most))
        return count

    def holds(self, valid, ready, *payload):
        """The handshake rule: what was offered and not taken is still offered."""
        unchanged = Cat(payload) == self.past(Cat(payload))
        return ~self.past(valid & ~ready) | valid & unchanged

    def stream_holds(self, port):
        return self.holds(port.valid, port.ready, port.payload)

    def channel_holds(self, bus, channel):
        """The same for an AXI channel, such as "aw"."""
        names = [name for name in bus.signature.members if name.startswith(channel)]
        signals = {name.removeprefix(channel): getattr(bus, name) for name in names}
        return self.holds(signals.pop("valid"), signals.pop("ready"), *signals.values())

    def assume(self, condition, when=1):
        with self.m.If(when):
            self.m.d.comb += Assume(condition, src_loc_at=1)

    def require(self, condition, when=1):
        with self.m.If(when):
            self.m.d.comb += Assert(condition, src_loc_at=1)

    def never_lasts(self, condition, cycles):
        lasted = condition
        for _ in range(cycles - 1):
            lasted = condition & self.past(lasted)
        self.require(~lasted)

    def cover(self, condition):
        self.m.d.comb += Cover(condition, src_loc_at=1)

    def check(self, folder, cover_depth=12):
        """Prove each requirement by induction, and reach each cover within `cover_depth` cycles."""
        (folder / "top.il").write_text(rtlil.convert(self.m, ports=self._inputs))
        (folder / "job.sby").write_text(_JOB.format(depth=cover_depth))
        # smtbmc reads what Yosys writes, so both must be of one release.
        tools = ["--yosys", "yosys", "--abc", "yosys-abc", "--smtbmc", "yosys-smtbmc"]
        done = subprocess.run(
            ["yowasp-sby", *tools, "--sequential", "job.sby"],
            cwd=folder,
            env=require_tool("yosys").environment(),
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert "reached cover statement" in done.stdout.lower()
