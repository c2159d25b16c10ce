"""Prints a digest of each result of the program that tests how sums and functions round."""

import pathlib
import sys
import textwrap

sys.path.append(str(pathlib.Path(__file__).parents[1] / "client"))

if __name__ == "__main__":
    from support import PRELUDE
    from test_determinism import ROUNDING

    exec(PRELUDE + textwrap.dedent(ROUNDING), {})
