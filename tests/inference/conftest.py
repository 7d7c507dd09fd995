import json
from pathlib import Path

import pandas as pd
import pytest

REFERENCE = json.loads((Path(__file__).parents[1] / "reference" / "glm.json").read_text())


@pytest.fixture
def trial():
    """The simulated data behind the reference values."""
    return pd.DataFrame(REFERENCE["data"])
