import ctypes
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import operator_bundles
import pytest
from bundles import build_c, call, edit, served
from small_classifier import small_data

from shiftloom.codegen.drivers import driver_files
from shiftloom.host.manifest import load_manifest
from shiftloom.host.scaling import FUNCTIONS, TailStep

IMAGES, LABELS = small_data().values()
STAND_IN = Path(__file__).parent.parent / "stand_ins" / "uio.c"


@pytest.fixture(scope="module")
def built(small_bundle, tmp_path_factory):
    folder = build_c(shutil.copytree(small_bundle / "driver/c", tmp_path_factory.mktemp("c") / "c"))
    np.savetxt(folder / "pixels", IMAGES.reshape(64, -1), "%d", ",")
    np.savetxt(folder / "targets", LABELS)
    return folder


@pytest.fixture(scope="module")
def server(small_bundle):
    with served(small_bundle) as server:
        yield server


@pytest.fixture
def folder(built, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(built, tmp_path / "c"))
    return Path.cwd()


@pytest.fixture
def host(folder, small_bundle, server):
    def run(*options, device=("-s", server.path)):
        return call("./host", "-b", small_bundle, "-i", "pixels", "-o", "out", *device, *options)

    return run


def outputs():
    return np.loadtxt("out", np.float32, delimiter=",")


def test_it_prints_and_computes_what_python_does(host, small_result):
    done = host("-n", "shift", "-t", "targets")
    assert done.returncode == 0, done.stderr
    lines, expected = done.stdout.splitlines(), small_result.summary().splitlines()
    assert (lines[0], lines[2]) == (expected[0], expected[2])
    assert lines[1].startswith("The execution lasts for ")
    np.testing.assert_array_equal(outputs(), small_result.outputs)


def test_it_reads_a_spreadsheets_file(host, small_result):
    rows = [";".join(f'"{value}"' for value in image.ravel()) for image in IMAGES]
    Path("sheet").write_text("\r\n".join(["\ufeffa;b;c", *rows[:9], ";;", *rows[9:]]), "utf-8")
    assert host("-i", "sheet").returncode == 0
    np.testing.assert_array_equal(outputs(), small_result.outputs)


@pytest.mark.parametrize("dropped", [None, "to_device", "from_device"])
def test_uio_needs_its_migrations(dropped, host, folder, server, small_result, monkeypatch):
    if dropped:
        edit(folder / "kernels.c", f"SL_TRY(sl_{dropped}(", "(void)((")
        edit(folder / "kernels.c", "(void)((device, ", "(void)((")
    (folder / "host").unlink()
    build_c(folder, f"LDFLAGS=-Wl,--wrap=open,--wrap=write -I. '{STAND_IN}'")
    monkeypatch.setenv("SOCKET", str(server.path))
    done = host("-t", "targets", device=("-u", "stand-in-uio", "-d", "stand-in-dma"))
    assert done.returncode == 0, done.stderr
    assert np.array_equal(outputs(), small_result.outputs) == (dropped is None)


@pytest.mark.parametrize(
    ("options", "text", "message"),
    [
        (("-n", "other"), "", "no kernel named other"),
        (("-i", "absent"), "", "absent: No such file"),
        (("-i", "."), "", "directory"),
        (("-i", "bad"), "", "has 0 numbers"),
        (("-i", "bad"), "0.5,1.5", "has 2 numbers"),
        (("-i", "bad"), "0.5,nan", "value 2 is not a finite"),
        (("-i", "bad"), "0.5,,1", "value 2"),
        (("-i", "bad"), "1.5.5", "value 1"),
        (("-i", "bad"), "0,5\t1,5", "decimal mark"),
        (("-i", "bad"), "0,5\n1,5\n", "decimal mark"),
        (("-t", "bad"), "4 " * 64, "not a class from 0 to 3"),
        (("-t", "bad"), "1", "1 targets for 64"),
        (("-s", "absent"), "", "Start `shiftloom serve`"),
        (("-b", "."), "", "another bundle"),
    ],
)
def test_bad_input_exits_with_2(options, text, message, host):
    Path("bad").write_text(text)
    Path("manifest.json").write_text("{}")
    done = host(*options)
    assert done.returncode == 2 and message in done.stderr


def test_a_time_out_exits_with_1_and_the_next_run_is_right(host, small_result):
    np.savetxt("many", IMAGES.reshape(64, -1).repeat(4, axis=0), "%d")
    done = host("-i", "many", "-w", "0.001")
    assert done.returncode == 1 and "did not finish" in done.stderr
    assert host().returncode == 0
    np.testing.assert_array_equal(outputs(), small_result.outputs)


def test_it_links_from_cpp(folder):
    flags = "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined"
    Path("use.cpp").write_text(
        '#include "kernels.h"\nint main() { return shift_pixel(0, 0) != -2; }'
    )
    done = call("c++", *flags, "use.cpp", "libshiftloom.a", "-o", "use")
    assert done.returncode == 0, done.stderr
    assert call("./use").returncode == 0


RULES = """
#include "kernels.c"
void encode(const float *values, size_t count, void *codes) {
    sl_device device;
    shift_encode(&device, values, count, codes);
}
void decode(const int32_t *logits, float *outputs) { shift_decode(logits, outputs); }
"""


def test_the_rules_match_numpys_at_ties_and_in_every_tail(small_bundle, folder):
    manifest = load_manifest(small_bundle)
    kernel, classifier = manifest.classifier()
    rule = replace(classifier.input, gain=(0.3, -1.7, 1.0), bias=(0.1, 0.7, 0.0))
    order = [
        "scale",
        "leaky_relu",
        "clip",
        "round",
        "tanh",
        "log_softmax",
        "exp",
        "sigmoid",
        "log",
        "softmax",
    ]
    assert set(order) == set(FUNCTIONS)
    tail = tuple(TailStep(f, *((-np.inf, 2) if f == "clip" else (0.3, 0.1))) for f in order)
    output = replace(classifier.output, tail=tail)
    kernel = replace(kernel, classifier=replace(classifier, input=rule, output=output))
    files = driver_files(replace(manifest, kernels=(kernel,)))
    Path("kernels.c").write_text(files["driver/c/kernels.c"])
    Path("rules.c").write_text(RULES)
    flags = "-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"
    assert call("cc", *flags, "rules.c", "shiftloom.c", "-lm", "-o", "rules.so").returncode == 0
    library = ctypes.CDLL(str(folder / "rules.so"))

    halves = (np.arange(-300, 300) + 0.5).reshape(-1, 1, 1, 1)
    ties = ((halves * rule.scale - rule.bias) / rule.gain).astype(np.float32)
    values = np.concatenate([ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9)])
    codes = np.empty(values.shape, rule.dtype)
    library.encode(values.ctypes, ctypes.c_size_t(values.size), codes.ctypes)
    np.testing.assert_array_equal(codes, rule.encode(values))

    for logits in np.random.default_rng(0).integers(-30_000, 30_000, (50, 4), np.int32):
        decoded = np.empty(4, np.float32)
        library.decode(logits.ctypes, decoded.ctypes)
        np.testing.assert_allclose(decoded, output.decode(logits), rtol=1e-6)


def test_operators_run_from_c_and_from_its_program(tmp_path, monkeypatch):
    bundle = operator_bundles.bundle(128)
    monkeypatch.chdir(build_c(shutil.copytree(bundle / "driver/c", tmp_path / "c")))
    source = Path(__file__).with_name("c_operators.c")
    done = call("cc", "-I.", "-fsanitize=address,undefined", source, "libshiftloom.a", "-o", "test")
    assert done.returncode == 0, done.stderr
    table, rows = np.arange(30, dtype="<i2").reshape(10, 3), np.array([9, -1, 2], "<i8")
    table.tofile("table")
    rows.tofile("rows")
    gather = "data=table indices=rows output=picked:18 outer=1 length=10 count=3 inner=3 rows=1"
    with served(bundle) as server:
        done = call("./test", server.path)
        assert done.returncode == 0, done.stderr
        host = "./host", "-b", bundle, "-n", "gather", "-s", server.path
        done = call(*host, *gather.split(), "element_size=1", "index_type=2")
        assert done.returncode == 0, done.stderr
        assert call(*host, "colour=1").returncode == call(*host, "outer=-1").returncode == 2
    np.testing.assert_array_equal(np.fromfile("picked", "<i2"), table[rows].ravel())
