"""The top level for the ULX3S, a Lattice ECP5 board with a 25 MHz oscillator and a USB UART."""

from typing import Any

from amaranth.hdl import ClockDomain, Instance, Module, Signal
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import Component, In, Out

from .system import System, SystemConfig

OSCILLATOR_HZ = 25_000_000
PINS = {"clk_25mhz": "G2", "ftdi_txd": "M1", "ftdi_rxd": "L4", "wifi_gpio0": "L2", "led": "B2"}

_REFERENCE_DIVIDER = 2
_VCO_HZ = 600_000_000  # the middle of its range
CLOCKS_HZ = range(
    3 * OSCILLATOR_HZ // 2, 6 * OSCILLATOR_HZ + 1, OSCILLATOR_HZ // _REFERENCE_DIVIDER
)
"""What the PLL is set up to make. A slower clock would divide too coarsely to the baud rate."""


class Ulx3s(Component):
    """A `System` on the board's pins, held in reset until the PLL locks, which lights `led`.

    Without `pll`, as in simulation, the system runs straight from `clk_25mhz`.
    """

    def __init__(self, config: SystemConfig, *, pll: bool = True) -> None:
        if config.clock_hz not in CLOCKS_HZ:
            raise ValueError(f"The PLL makes the clocks in {CLOCKS_HZ}, not {config.clock_hz} Hz")
        self.config, self.pll = config, pll
        super().__init__(
            {
                "clk_25mhz": In(1),
                "ftdi_txd": In(1),
                "ftdi_rxd": Out(1),
                "wifi_gpio0": Out(1),
                "led": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.domains.sync = domain = ClockDomain()
        locked = Signal()
        if self.pll:
            m.submodules.pll = self._pll(domain.clk, locked)
        else:
            m.d.comb += [domain.clk.eq(self.clk_25mhz), locked.eq(1)]
        m.submodules.lock = FFSynchronizer(locked, self.led)
        m.submodules.system = system = System(self.config)
        m.d.comb += [
            domain.rst.eq(~self.led),
            system.rx.eq(self.ftdi_txd),
            self.ftdi_rxd.eq(system.tx),
            self.wifi_gpio0.eq(1),  # the ESP32's boot pin, which must not be pulled low
        ]
        return m

    def _pll(self, clock: Signal, locked: Signal) -> Instance:
        hz = self.config.clock_hz
        divider = round(_VCO_HZ / hz)
        return Instance(
            "EHXPLLL",
            a_FREQUENCY_PIN_CLKI=f"{OSCILLATOR_HZ / 1e6:g}",
            a_FREQUENCY_PIN_CLKOP=f"{hz / 1e6:g}",
            a_ICP_CURRENT="12",
            a_LPF_RESISTOR="8",
            a_MFG_ENABLE_FILTEROPAMP="1",
            a_MFG_GMCREF_SEL="2",
            p_CLKI_DIV=_REFERENCE_DIVIDER,
            p_CLKFB_DIV=hz * _REFERENCE_DIVIDER // OSCILLATOR_HZ,
            p_CLKOP_DIV=divider,
            p_CLKOP_CPHASE=divider // 2 - 1,
            p_CLKOP_ENABLE="ENABLED",
            p_FEEDBK_PATH="CLKOP",
            i_CLKI=self.clk_25mhz,
            i_CLKFB=clock,
            i_RST=0,
            i_STDBY=0,
            o_CLKOP=clock,
            o_LOCK=locked,
        )
