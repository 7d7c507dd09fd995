import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Its absence skips a test; .ci/run installs the browser and poppler."""

    def find(*names):
        if not (found := next(filter(None, map(shutil.which, names)), None)):
            pytest.skip(f"{names[0]} is not on the PATH")
        return found

    return find
