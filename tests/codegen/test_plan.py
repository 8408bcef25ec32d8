import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from integer_graphs import Builder, run_pipeline

from shiftloom.codegen.graph import Graph
from shiftloom.codegen.plan import Device, load_device, plan, schedule
from shiftloom.codegen.plan.solver import choose
from shiftloom.host.errors import InputError

SAME = {"kernel": (3, 3), "pads": (1, 1, 1, 1)}


@pytest.fixture(scope="module")
def graph():
    b = Builder((16, 16, 3), signed=False, powers=True)
    stem = b.conv("x", 16, **SAME)
    block = b.add(b.conv(b.shift(b.conv(stem, 11)), 16), stem)
    b.dense(b.pool(block, (16, 16), maximum=False), 10)
    return b.graph()


@pytest.mark.parametrize("cycles", [64, 128, 256, 1024, 4096])
def test_the_rate_is_met_with_few_spare_lanes(graph, cycles):
    planned = plan(graph, cycles_per_image=cycles)
    assert planned.cycles_per_image == cycles
    assert all(row.use > 0.7 for row in planned.rows[:4] if row.kind == "Conv")


def test_the_table_names_every_layer(graph):
    table = plan(graph).table()
    assert all(node.name in table for node in graph.nodes)


def test_a_device_gets_the_fastest_design_that_fits(graph):
    device = Device("small", "xc7", lut=9000, ff=20000, dsp=20, bram=4)
    fastest = plan(graph, device=device)
    assert not device.shortages(fastest.resources)
    with pytest.raises(InputError, match=rf"LUTs|multipliers.*image {fastest.cycles_per_image}\."):
        plan(graph, device=device, cycles_per_image=fastest.cycles_per_image // 2)


def test_a_rate_past_the_bus_names_the_nearest_that_works(graph):
    with pytest.raises(InputError, match="32-bit bus") as refusal:
        plan(graph, cycles_per_image=100, bus_width=32)
    nearest = int(re.findall(r"\d+", str(refusal.value))[-1])
    assert plan(graph, cycles_per_image=nearest, bus_width=32).cycles_per_image <= nearest < 300


def test_a_model_that_never_fits_is_refused(graph):
    with pytest.raises(InputError, match=r"fits at no rate.*LUTs"):
        plan(graph, device=Device("tiny", "ecp5", lut=1000, ff=1000, dsp=0, bram=0))


def test_the_solver_finds_the_optimum():
    rng = np.random.default_rng(0)
    prices, needs = rng.integers(1, 30, (5, 4)), rng.integers(1, 10, (5, 4, 2))
    budget, layers = np.array([24, 24]), np.arange(5)
    feasible = (
        p
        for p in itertools.product(range(4), repeat=5)
        if (needs[layers, p].sum(0) <= budget).all()
    )
    best = min(prices[layers, picks].sum() for picks in feasible)
    picks = choose(list(prices), list(needs), budget)
    assert (needs[layers, picks].sum(0) <= budget).all()
    assert prices.min(axis=1).sum() < prices[layers, picks].sum() == best


def test_a_skip_connection_hangs_without_its_planned_buffer(monkeypatch):
    b = Builder((5, 6, 1))
    b.add("x", b.shift(b.conv(b.conv("x", 1, **SAME), 1, **SAME)))
    planned, codes = plan(b.graph(), cycles_per_image=120), b.images(2)
    np.testing.assert_array_equal(run_pipeline(planned, codes)[0], b.graph().run(codes))

    monkeypatch.setattr(schedule, "_count", lambda events, until, period: np.arange(len(until)))
    with pytest.raises(AssertionError, match="hung"):
        run_pipeline(plan(b.graph(), cycles_per_image=120), codes, limit=1000)


def test_a_users_device_file(tmp_path):
    path = tmp_path / "my board.toml"
    path.write_bytes(
        b'\xef\xbb\xbffamily = "xc7"\r\nlut = 20_800\r\nff = 41600\r\ndsp = 90\r\nbram = 50'
    )
    assert load_device(path) == Device("my board", "xc7", 20800, 41600, 90, 50)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (("xc7", "stratix"), "stratix"),
        (("dsp = 3", "dsps = 3"), "dsps"),
        (("lut = 1", "lut = -1"), "lut can't be -1"),
        (("ff = 2", 'ff = "many"'), "ff can't be 'many'"),
        (("= 4", "4"), "line 5"),
    ],
)
def test_a_bad_device_file_names_the_cause(tmp_path, change, cause):
    path = tmp_path / "board.toml"
    path.write_text('family = "xc7"\nlut = 1\nff = 2\ndsp = 3\nbram = 4\n'.replace(*change))
    with pytest.raises(InputError, match=cause):
        load_device(path)


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(InputError, match="ecp5-85f, kv260, pynq-z2"):
        load_device("kv620")


def test_a_saved_graph_gives_the_same_logits(graph, tmp_path):
    codes = np.random.default_rng(0).integers(0, 256, (3, 16, 16, 3))
    graph.save(tmp_path / "model.npz")
    np.testing.assert_array_equal(Graph.load(tmp_path / "model.npz").run(codes), graph.run(codes))


def test_channels_without_weights_get_no_lanes():
    b = Builder((2, 2, 16), powers=True)
    b.pool(b.conv("x", 16, dead=range(0, 16, 2)), (2, 2), maximum=True)
    planned, codes = plan(b.graph(), cycles_per_image=35), b.images(3)
    assert planned.rows[0].lanes <= 16  # all 16 × 16 weights in 8 cycles would take 32
    logits, _ = run_pipeline(planned, codes, gaps=0.3, stalls=0.3)
    np.testing.assert_array_equal(logits, b.graph().run(codes))


def test_branches_that_flush_at_different_times_do_not_hang():
    b = Builder((8, 6, 1), bits=4)
    near, far = b.shift("x", (2, 2)), b.conv(b.conv("x", 1, **SAME), 1, stride=(2, 2), **SAME)
    b.add(b.conv("x", 1, (3, 3), stride=(2, 2), pads=(0, 0, 2, 2)), near, far)
    planned, codes = plan(b.graph(), cycles_per_image=48), b.images(8)
    for seed, (gaps, stalls) in enumerate([(0.8, 0.0), (0.6, 0.9), (0.9, 0.95)]):
        logits, _ = run_pipeline(planned, codes, gaps=gaps, stalls=stalls, seed=seed, limit=20_000)
        np.testing.assert_array_equal(logits, b.graph().run(codes))


def test_the_fastest_design_leaves_room_for_the_estimates_error(graph):
    roomy = Device("small", "xc7", lut=9000, ff=20000, dsp=20, bram=4)
    luts = plan(graph, device=roomy).resources.lut
    tight = replace(roomy, lut=int(luts / 0.9) + 5)
    planned = plan(graph, device=tight)
    assert planned.resources.lut <= 0.98 * tight.limits.lut


def test_names_stay_text_in_the_table(graph):
    names = dict(zip((node.name for node in graph.nodes), ("1e3", "\x1b[2J"), strict=False))
    nodes = tuple(
        replace(n, name=names.get(n.name, n.name), inputs=tuple(names.get(i, i) for i in n.inputs))
        for n in graph.nodes
    )
    rows = plan(replace(graph, nodes=nodes), cycles_per_image=1024).table().splitlines()
    assert [row.split()[0] for row in rows[2:4]] == ["1e3", "'\\x1b[2J'"]


def test_logits_too_large_for_the_loss_head_are_refused(graph):
    *others, last = graph.nodes
    last = replace(last, output=replace(last.output, scales=last.output.scales * 1e12))
    with pytest.raises(InputError, match=r"scale of .* logits .* Check the weights"):
        plan(replace(graph, nodes=(*others, last)))
