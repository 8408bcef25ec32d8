import numpy as np
import pytest

from shiftloom.host.errors import InputError
from shiftloom.host.scaling import InputRule, ModelInput, OutputRule, Pixels, TailStep

IMAGES = np.arange(120.0).reshape(2, 4, 5, 3)
PLANES = IMAGES.transpose(0, 3, 1, 2)
COLOUR = ModelInput((4, 5, 3), (3, 4, 5), True, "float32")


def test_layout_is_read_from_the_shape():
    for data in (IMAGES, PLANES):
        np.testing.assert_array_equal(COLOUR.arrange(data), IMAGES)
    np.testing.assert_array_equal(COLOUR.arrange(PLANES[0]), IMAGES[:1])
    with pytest.raises(InputError, match="in nchw order doesn't fit"):
        COLOUR.arrange(IMAGES, "nchw")
    with pytest.raises(InputError, match="Nothing is resized"):
        COLOUR.arrange(IMAGES.transpose(0, 2, 1, 3))


def test_ambiguous_layout_must_be_given():
    model, data = ModelInput((3, 3, 3), (3, 3, 3), True, "float32"), IMAGES[:, :3, :3]
    with pytest.raises(InputError, match="--layout"):
        model.arrange(data)
    np.testing.assert_array_equal(model.arrange(data.transpose(0, 3, 1, 2), "nchw"), data)
    np.testing.assert_array_equal(model.arrange(data, "nhwc"), data)


def test_a_vector_takes_one_plane_but_not_three():
    grey = IMAGES[..., :1]
    assert ModelInput((1, 1, 20), (20,), False, "float32").arrange(grey).shape == (2, 1, 1, 20)
    with pytest.raises(InputError, match="doesn't fit"):
        ModelInput((1, 1, 60), (60,), False, "float32").arrange(IMAGES)


def test_codes_round_to_even_and_saturate():
    model = ModelInput((1, 5, 1), (5,), False, "float32", Pixels(255.0, (0.5,), (0.25,)))
    rule = InputRule(model, (2.0,), (0.0,), (1.0,), 1, -4, 7, "int8")
    floats = np.array([0.25, 0.75, -0.25, 1e38, -9]).reshape(1, 1, 5, 1)
    assert rule.encode(floats).ravel().tolist() == [1, 3, 1, 7, -4]
    pixels = np.uint8([0, 64, 128, 191, 255]).reshape(1, 1, 5, 1)
    assert rule.encode(pixels).ravel().tolist() == [-3, -1, 1, 3, 5]


@pytest.mark.parametrize("value", [0.5, 128.0])
def test_an_integer_model_takes_only_its_own_codes(value):
    with pytest.raises(InputError, match="takes int8"):
        ModelInput((1, 1, 1), (1,), False, "int8").values(np.full((1, 1, 1, 1), value))


def test_tail_runs_in_order():
    rule = OutputRule(2, np.log(3), (TailStep("softmax"), TailStep("scale", 4, -1)))
    np.testing.assert_allclose(rule.decode(np.array([[1000, 1001]])), [[0, 2]], atol=1e-6)
