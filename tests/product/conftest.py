import pytest

from propsage.example import make_shop, split_shop


@pytest.fixture(scope="session")
def shop():
    """History and later rows, both labelled."""
    return split_shop(make_shop(700, seed=1))
