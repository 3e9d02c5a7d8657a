from pathlib import Path

import pytest

from tests.released.surface import promises


@pytest.mark.parametrize("release", sorted(Path(__file__).parent.glob("*.txt")), ids=lambda path: path.stem)
def test_every_released_name_signature_and_flag_is_still_there(release):
    assert set(release.read_text(encoding="utf-8").splitlines()) - set(promises()) == set()
