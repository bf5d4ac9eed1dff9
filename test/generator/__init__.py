"""Random kernels, checked against a plain evaluation of the same TTIR. docs/generator.md describes them."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "python"))  # For the binding, where the package is not installed.
