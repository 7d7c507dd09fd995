import os
import shutil

import pytest


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Its absence skips a test, except in continuous integration, where it fails."""

    def find(*names):
        if not (found := next(filter(None, map(shutil.which, names)), None)):
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not on the PATH")
        return found

    return find
