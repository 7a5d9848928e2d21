import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiled.sample.kernels import lanewise, reductions


@st.composite
def inputs(draw):
    """Random values, with the extremes of each type among them."""
    random, arrays = np.random.default_rng(draw(st.integers(0, 2**32))), []
    for kind in (np.int16, np.int32, np.uint8):
        low, high = np.iinfo(kind).min, np.iinfo(kind).max
        values = random.integers(low, high, 80, kind) >> random.integers(0, 8 * kind().itemsize, 80, kind)
        arrays.append(np.where(random.random(80) < 0.2, random.choice([low, high, 0], 80), values).astype(kind))
    return *arrays, draw(st.integers(-(2**63), 2**63 - 1))


@pytest.mark.parametrize(("kernel", "shape"), [(lanewise, (12, 64)), (reductions, 6)])
@given(arguments=inputs())
def test_machine_code_computes_what_the_definitions_say(kernel, shape, arguments):
    compiled, defined = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
    assert kernel(*arguments, compiled) == (kernel.function(*arguments, defined) or 0)
    assert compiled.tolist() == defined.tolist()


@pytest.mark.parametrize("wrong", [np.zeros(80, np.int32), np.zeros((80, 1), np.int16), np.zeros(160, np.int16)[::2]])
def test_an_array_that_a_kernel_would_misread_is_refused(wrong):
    with pytest.raises(TypeError, match="shorts must be a contiguous array of int16 with 1 axes"):
        reductions(wrong, np.zeros(80, np.int32), np.zeros(80, np.uint8), 0, np.zeros(6, np.int64))
