import pytest

import gcso


@pytest.fixture(scope="package")
def parts():
    return gcso.split_links(gcso.load_dataset("digits"))
