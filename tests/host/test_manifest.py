import json
import math
import random
from dataclasses import replace

import pytest

from shiftloom.host.errors import InputError
from shiftloom.host.manifest import FILE, load_manifest
from shiftloom.host.scaling import TailStep


@pytest.fixture
def original(small_bundle):
    return (small_bundle / FILE).read_bytes()


def load(folder, content):
    (folder / FILE).write_bytes(
        content if isinstance(content, bytes) else json.dumps(content).encode()
    )
    return load_manifest(folder)


def places(node):
    """Every (container, key) in a JSON value."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, dict | list):
            yield from places(value)


def test_it_is_written_back_as_it_was_read(small_bundle, original):
    assert load_manifest(small_bundle).to_json().encode() == original


def test_an_open_bound_is_standard_json(small_bundle, tmp_path):
    manifest = load_manifest(small_bundle)
    kernel, classifier = manifest.classifier()
    output = replace(classifier.output, tail=(TailStep("clip", -math.inf, math.inf),))
    kernel = replace(kernel, classifier=replace(classifier, output=output))
    manifest = replace(manifest, kernels=(kernel,))
    json.loads(manifest.to_json(), parse_constant=pytest.fail)
    assert load(tmp_path, manifest.to_json().encode()) == manifest


def test_formatting_may_change(small_bundle, original, tmp_path):
    reformatted = json.dumps(json.loads(original), indent=4, sort_keys=True).replace("\n", "\r\n")
    assert load(tmp_path, b"\xef\xbb\xbf" + reformatted.encode()) == load_manifest(small_bundle)


def test_a_newer_format_is_refused_by_name(original, tmp_path):
    with pytest.raises(InputError, match="format version 2, newer"):
        load(tmp_path, json.loads(original) | {"version": 2, "unheard_of": []})


def test_every_changed_value_is_refused(original, tmp_path):
    dice = random.Random(0)
    for _ in range(300):
        content = json.loads(original)
        container, key = dice.choice(list(places(content)))
        others = [None, -1, 7, 10**400, 0.5, "", "../x", [], {}, [[]]]
        if dice.random() < 0.2:
            del container[key]
        else:
            container[key] = dice.choice([other for other in others if other != container[key]])
        with pytest.raises(InputError, match=FILE):
            load(tmp_path, content)


def test_damaged_bytes_are_refused_or_harmless(small_bundle, original, tmp_path):
    dice, expected = random.Random(1), load_manifest(small_bundle)
    for _ in range(200):
        at = dice.randrange(len(original))
        damaged = original[:at] + dice.choice([b"", dice.randbytes(1) + original[at + 1 :]])
        try:
            assert load(tmp_path, damaged) == expected
        except InputError as error:
            assert FILE in str(error)


@pytest.mark.parametrize("content", [b"", b"[]", b"[" * 100_000, b" " * (17 << 20)], ids=len)
def test_other_files_are_refused(content, tmp_path):
    with pytest.raises(InputError, match="is damaged"):
        load(tmp_path, content)


def test_a_folder_without_one_is_not_a_bundle(tmp_path):
    with pytest.raises(InputError, match="not a bundle"):
        load_manifest(tmp_path)
