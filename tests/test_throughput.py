"""The project's own MAC/ns gates. After a deliberate change, run `pytest --rngd-update`."""

import pytest

from rngd_kernels.contraction import int8_contraction


@pytest.mark.parametrize("model", ["silicon", "compiler"])
@pytest.mark.parametrize(("k", "reuse"), [(32, 1), (256, 1), (256, 4)])
def test_int8_contraction(rngd_baseline, k, reuse, model):
    rngd_baseline.check(f"int8-k{k}-reuse{reuse}-{model}", int8_contraction(k=k, reuse=reuse).estimate(model))
