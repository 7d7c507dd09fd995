"""Write the examples' data again: `python -m examples._simulate [NAME ...]`."""

import sys
from importlib import import_module
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent

for name in sys.argv[1:] or sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py")):
    import_module(f"{__package__}.{name}").write(EXAMPLES / name)
