import ml_dtypes
import numpy as np
import pytest

from rngd_jit import ArgumentError, Device, bf16, f32, i8
from rngd_kernels import embedding


@pytest.mark.parametrize(
    ("tokens", "vocabulary", "width", "dtype", "host"),
    [
        (1, 1, 1, bf16, ml_dtypes.bfloat16),
        (1, 50, 64, f32, np.float32),
        (37, 101, 13, i8, np.int8),
        (1024, 7, 8, f32, np.float32),
        (2051, 300, 30, bf16, ml_dtypes.bfloat16),
    ],
)
def test_rows_are_those_that_numpy_picks(tokens, vocabulary, width, dtype, host):
    rng = np.random.default_rng(0)
    table = rng.integers(-128, 128, (vocabulary, width)).astype(host)
    ids = rng.integers(0, vocabulary, tokens)
    run = Device(check=True).launch(embedding(tokens, vocabulary, width, dtype), table, ids)
    np.testing.assert_array_equal(run.outputs[0].numpy(), table[ids], strict=True)


@pytest.mark.parametrize("outside", [-1, 5])
def test_an_id_outside_the_table_is_refused(outside):
    with pytest.raises(ArgumentError, match=str(outside)):
        embedding(2, 5, 4)(np.zeros((5, 4)), [0, outside])


@pytest.mark.parametrize("bad", [{"tokens": 0}, {"width": 1 << 20}, {"dtype": "bf17"}])
def test_bad_sizes_are_refused(bad):
    with pytest.raises(ArgumentError, match="must"):
        embedding(**bad)


def test_cycles(rngd_baseline):
    rngd_baseline.check("embedding", embedding().estimate())
