import shutil

import pytest

from tests.audit.study import Study


@pytest.fixture
def study(tmp_path, capsys):
    return Study(tmp_path / "study", capsys)


@pytest.fixture(scope="session")
def program():
    """Finds an outside program. Its absence skips a test; .ci/run installs the browser and poppler."""

    def find(*names):
        if not (found := next(filter(None, map(shutil.which, names)), None)):
            pytest.skip(f"{names[0]} is not on the PATH")
        return found

    return find
