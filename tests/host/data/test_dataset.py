import gzip
import pickle
import random
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shiftloom import InputError
from shiftloom.host.data import load_dataset, load_scores
from shiftloom.host.scaling import ModelInput

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 4, 5, 3), np.uint8)
ROWS = IMAGES.reshape(6, -1)
LABELS = np.array([0, 0, 1, 2, 2, 2])


def model(height, width, channels):
    return ModelInput((height, width, channels), (channels, height, width), True, "float32")


def load(inputs, targets=None, **options):
    return load_dataset(inputs, model(4, 5, 3), targets=targets, classes=3, **options)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def npz(**arrays):
    np.savez_compressed("a.npz", **arrays)
    return "a.npz"


def npy(name, array):
    np.save(name, array)
    return name


def text(name, rows, fmt="%d", header=""):
    np.savetxt(name, rows, fmt, delimiter=",", header=header, comments="")
    return name


def raw(name, content):
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def idx(name, array):
    header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
    return raw(name, header + array.astype(np.uint8).tobytes())


def pictures(names=("ant", "bee", "cat"), images=IMAGES):
    for name in names:
        Path("pictures", name).mkdir(parents=True)
    for number, (image, label) in enumerate(zip(images, LABELS, strict=True)):
        Image.fromarray(image).save(f"pictures/{names[label]}/{number}.png")
    Path("pictures", names[0], "._0.png").write_text("macOS leaves these")
    return "pictures"


SOURCES = {
    "npz": lambda: [npz(images=IMAGES, labels=LABELS)],
    "other keys": lambda: [npz(y=LABELS[:, None], x=IMAGES, names=["a", "b", "c"])],
    "chosen key": lambda: [npz(a=IMAGES, b=LABELS, c=IMAGES[:2], d=LABELS[:2]) + ":a"],
    "nchw": lambda: [npy("x.npy", IMAGES.transpose(0, 3, 1, 2)), npy("y.npy", LABELS)],
    "wide integers": lambda: [npy("x.npy", IMAGES.astype(">i4")), npy("y.npy", LABELS * 1.0)],
    "one-hot": lambda: [IMAGES, np.eye(3)[LABELS]],
    "idx": lambda: [idx("x-ubyte", IMAGES), idx("y-ubyte", LABELS)],
    "packed idx": lambda: [idx("x.gz", IMAGES), idx("y.gz", LABELS)],
    "text": lambda: [text("x", ROWS, "%.1f"), text("y", LABELS, "%e")],
    "one-hot text": lambda: [text("x", ROWS.ravel()), text("y", np.eye(3)[LABELS])],
    "label column": lambda: [text("x.csv", np.c_[LABELS, ROWS], header="label" + ",pixel" * 60)],
    "id column": lambda: [IMAGES, text("y.csv", np.c_[range(6), LABELS], header="id,label")],
    "pictures": lambda: [pictures()],
    "numbered folders": lambda: [pictures(("0", "1", "2"))],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_format_gives_the_same_data(kind):
    sources = SOURCES[kind]()
    for limit in (None, 4):
        found = load(*sources, limit=limit)
        np.testing.assert_array_equal(found.images, IMAGES[:limit], strict=True)
        np.testing.assert_array_equal(found.labels, LABELS[:limit], strict=True)


def test_cifar_batches_are_planar():
    images = np.random.default_rng(1).integers(0, 256, (2, 32, 32, 3), np.uint8)
    records = np.c_[[7, 3], images.transpose(0, 3, 1, 2).reshape(2, -1)].astype(np.uint8)
    found = load_dataset(raw("test_batch.bin", records.tobytes()), model(32, 32, 3))
    np.testing.assert_array_equal(found.images, images)
    assert found.labels.tolist() == [7, 3]


def test_a_grey_jpeg_suits_a_grey_model():
    Image.new("L", (5, 4), 77).save("one.JPG")
    assert load_dataset("one.JPG", model(4, 5, 1)).images.tolist() == [[[[77]] * 5] * 4]
    assert load_dataset("one.JPG", model(1, 1, 20)).images.tolist() == [[[[77] * 20]]]


def test_floats_are_left_as_they_are():
    assert load(IMAGES.astype(np.float32)).images.dtype == np.float32
    np.testing.assert_array_equal(load(text("x", ROWS / 4, "%g")).images, IMAGES / 4)


def test_text_is_nhwc_unless_told_otherwise():
    planar = text("x", IMAGES.transpose(0, 3, 1, 2).reshape(6, -1))
    np.testing.assert_array_equal(load(planar, layout="nchw").images, IMAGES)


REFUSALS = {
    "No such file": lambda: ["absent.npy"],
    "pickle": lambda: [raw("data_batch_1", pickle.dumps({}))],
    "Object arrays": lambda: [npz(images=np.array([{}]))],
    "Name one, as in a.npz:KEY": lambda: [npz(train=IMAGES, test=IMAGES)],
    "holds the labels": lambda: [npz(x=IMAGES, fine=LABELS, coarse=LABELS // 2)],
    "no array 'z'": lambda: [npz(x=IMAGES) + ":z"],
    "Nothing is resized": lambda: [IMAGES[:, :3]],
    "no images": lambda: [IMAGES[:0]],
    "nan for image 2": lambda: [np.where(np.arange(6)[:, None, None, None] == 2, np.nan, IMAGES)],
    "label 3 for image 3": lambda: [IMAGES, LABELS + 1],
    "label 0.5 for image 2": lambda: [IMAGES, LABELS / 2],
    "there are 6 images": lambda: [IMAGES, LABELS[:5]],
    "shape \\[5\\], but": lambda: [npz(x=IMAGES, y=LABELS[:5])],
    "one-hot over 4": lambda: [IMAGES, np.eye(4)[LABELS]],
    "not a multiple": lambda: [text("x", ROWS.ravel()[:-1])],
    "61 columns": lambda: [text("x", np.c_[LABELS, ROWS])],
    "out of order": lambda: [raw("x", b"pixel1,pixel10,pixel2\n1,2,3")],
    "each of the 62 names": lambda: [text("x", np.c_[LABELS, ROWS], header="label" + ",p" * 61)],
    "may be a header": lambda: [text("x", np.r_[[range(60)], ROWS])],
    "decimal commas": lambda: [raw("x", b"0,5\n" * 60)],
    "3,073-byte": lambda: [raw("x.bin", bytes(3000))],
    "limit of 4,096 MiB": lambda: [raw("x.gz", struct.pack(">HBB2I", 0, 8, 2, 2**31, 60))],
    "4 class folders": lambda: [pictures(("a", "b", "c", "d"))],
    "sort differently": lambda: [pictures(("1", "2", "10"))],
    "is 4×4, but the model takes 5×4": lambda: [pictures(images=IMAGES[:, :, :4])],
    "transparent": lambda: [pictures(images=np.concatenate([IMAGES, IMAGES[..., :1]], 3))],
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals_name_the_cause(message):
    with pytest.raises(InputError, match=message):
        load(*REFUSALS[message]())


def test_reference_scores_are_cut_to_the_images_and_checked():
    scores = np.arange(18).reshape(6, 3) / 4
    np.testing.assert_array_equal(load_scores(text("s", scores.ravel(), "%g"), 4, 3), scores[:4])
    for wrong in (scores[:3], scores.T):
        with pytest.raises(InputError, match=r"must be \[4, 3\]"):
            load_scores(wrong, 4, 3)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["npz", "nchw", "idx", "packed idx", "label column", "pictures"])
def test_damaged_files_are_refused_or_read_whole(kind):
    """Formats with a checksum must give the right data or none; the others can't know."""
    sources = SOURCES[kind]()
    victim = Path("pictures/bee/2.png" if kind == "pictures" else sources[0])
    whole, rng, refused = victim.read_bytes(), random.Random(kind), 0
    for _ in range(150):
        damaged, at = bytearray(whole), rng.randrange(len(whole))
        damaged[at : rng.choice([at, at + 1, at + 1, len(whole)])] = rng.randbytes(rng.randrange(3))
        victim.write_bytes(damaged)
        try:
            found = load(*sources)
        except InputError:
            refused += 1
            continue
        assert found.images.shape[1:] == (4, 5, 3)
        if kind in ("npz", "packed idx", "pictures"):
            np.testing.assert_array_equal(found.images, IMAGES)
            np.testing.assert_array_equal(found.labels, LABELS)
    assert refused > 30
