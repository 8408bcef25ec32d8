import numpy as np
import pytest

from shiftloom import InputError, inspect
from shiftloom.codegen.compile import read_model
from shiftloom.host.data import read_numbers

# Two blocks with an expansion of 2.5; the second halves the image.
SHAPES = {
    "t_k": (3, 3, 3, 4),
    "p0_0": (4, 10),
    "p1_0": (10, 4),
    "p0_1": (4, 19),
    "p1_1": (19, 6),
    "p2_1": (4, 6),
    "p_2": (6, 5),
}


def bias_file(name):
    return "bias0" if name == "t_k" else "bias" + name[1:]


@pytest.fixture
def arrays(tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    for name, shape in SHAPES.items():
        arrays[name], arrays[bias_file(name)] = rng.normal(size=shape), rng.normal(size=shape[-1])
    for name, values in arrays.items():
        (tmp_path / name).write_text(",".join(map(repr, values.ravel().tolist())))
    return arrays


def test_any_depth_width_and_expansion(arrays, tmp_path):
    def dense(x, name):
        return x @ arrays[name] + arrays[bias_file(name)]

    def shift(x):
        padded, result = np.pad(x, [(1, 1), (1, 1), (0, 0)]), x.copy()
        for c in range(x.shape[2] // 9 * 9):
            result[..., c] = padded[c // 3 % 3 :, c % 3 :, c][:32, :32]
        return result

    image = np.random.default_rng(1).normal(size=(32, 32, 3))
    padded = np.pad(image, [(1, 1), (1, 1), (0, 0)])
    x = sum(padded[r : r + 32, c : c + 32] @ arrays["t_k"][r, c] for r, c in np.ndindex(3, 3))
    x = (x + arrays["bias0"]).clip(0)
    x = dense(shift(dense(x, "p0_0").clip(0)), "p1_0").clip(0) + x
    x = (dense(shift(dense(x, "p0_1").clip(0)), "p1_1").clip(0) + dense(x, "p2_1"))[::2, ::2]
    expected = dense(x.mean(axis=(0, 1)), "p_2")
    np.testing.assert_allclose(read_model(tmp_path).run(image[np.newaxis])[0], expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t_k", None, "t_k is missing"),
        ("p1_0", None, "p1_0 is missing"),
        ("p2_1", None, "p2_1 is missing"),
        ("p0_1", "1,2,3", "p0_1 has 3 values.* need 76"),
        ("bias0_0", "1,2", "p0_0 has 40 values.* 2 outputs of bias0_0"),
        ("bias_2", "1,2,nan,4,5", "bias_2 .*NaN"),
        ("bias0", "", "bias0"),
    ],
)
def test_damaged_folder(arrays, tmp_path, name, text, message):
    (tmp_path / name).unlink()
    if text is not None:
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_model(tmp_path)


@pytest.mark.parametrize("name", ["params", "shiftresnet20.onnx"])
def test_original_network_gives_the_originals_logits(data, name):
    images = read_numbers(data("shiftnet/params/inputs_batch_32")).reshape(32, 32, 32, 3)
    expected = read_numbers(data("shiftnet/params/outputs_batch_32")).reshape(32, 10)
    path = data(f"shiftnet/{name}")
    np.testing.assert_allclose(read_model(path).run(np.float32(images)), expected, atol=1e-4)
    shifts = [layer.shape[2] for layer in inspect(path).layers if layer.kind == "Shift"]
    assert shifts == [15, 15, 16, 31, 31, 32, 62, 62, 61]
