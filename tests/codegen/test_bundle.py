import os
import sys

import pytest
from bundles import call, generate_small
from toy import Toy

from shiftloom.codegen.bundle import KernelDesign, write_bundle
from shiftloom.hdl.classifier import REGISTERS
from shiftloom.host.errors import InputError
from shiftloom.host.manifest import load_manifest


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


@pytest.fixture(scope="module")
def designs():
    return [KernelDesign("toy", REGISTERS, 128, Toy().rtl("toy"))]


def test_the_same_inputs_give_the_same_bytes(small_bundle, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "1234")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    script = "import sys, bundles; bundles.generate_small(sys.argv[1])"
    assert call(sys.executable, "-c", script, tmp_path / "again").returncode == 0
    again, first = contents(tmp_path / "again"), contents(small_bundle)
    assert [name for name in again | first if again.get(name) != first.get(name)] == []


@pytest.mark.parametrize("failure", [OSError, KeyboardInterrupt])
def test_a_failure_leaves_the_old_bundle_and_nothing_else(failure, designs, small_copy):
    def fail(folder):
        raise failure

    before = contents(small_copy)
    with pytest.raises(failure):
        write_bundle(small_copy, designs, fail)
    assert contents(small_copy) == before
    assert list(small_copy.parent.iterdir()) == [small_copy]


def test_an_interruption_between_the_renames_is_undone(designs, small_copy, monkeypatch):
    rename, before = os.rename, contents(small_copy)

    def interrupted(source, target):
        if os.fspath(source).endswith("staged"):
            raise KeyboardInterrupt
        rename(source, target)

    monkeypatch.setattr(os, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_bundle(small_copy, designs)
    assert contents(small_copy) == before


def test_replacing_a_bundle_keeps_the_users_files_and_none_of_the_old_ones(designs, small_copy):
    fresh = small_copy.with_name("fresh")
    write_bundle(fresh, designs)
    own = {"scores.json": b"{}", "driver/c/mine.c": b"int main;", "rtl/notes/a.txt": b"a"}
    for name, data in own.items():
        (small_copy / name).parent.mkdir(exist_ok=True)
        (small_copy / name).write_bytes(data)
    write_bundle(small_copy, designs)
    assert load_manifest(small_copy).kernel().name == "toy"
    assert contents(small_copy) == contents(fresh) | own


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_a_folder_that_is_not_a_bundle_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text('{"name": "a web app"}')
    for output in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match="is not a bundle"):
            generate_small(output)
    assert list(contents(tmp_path)) == [name]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "a; b"}, "can't name"),
        ({"bus_width": 100}, "100 bits"),
        ({"cycles_per_image": 1}, ""),
    ],
)
def test_bad_options_write_nothing(options, message, tmp_path):
    with pytest.raises(InputError, match=message or "cycles"):
        generate_small(tmp_path / "bundle", **options)
    assert not any(tmp_path.iterdir())
