"""Make nbval compare numbers to a tolerance.

Another processor or thread count rounds differently, which can tip a test clip over a probe's boundary. So a decimal
may move by a little; everything else must match.
"""

import math
import os
import re

from nbval.plugin import IPyNbCell

DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?)")
os.environ["TQDM_DISABLE"] = "1"  # progress bars hold timings


class Output(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        ours, theirs = DECIMAL.split(self), DECIMAL.split(other)
        return [text.split() for text in ours[::2]] == [text.split() for text in theirs[::2]] and all(
            math.isclose(float(a), float(b), abs_tol=0.021, rel_tol=0.01)
            for a, b in zip(ours[1::2], theirs[1::2], strict=True)
        )

    def __ne__(self, other):
        return not self == other


IPyNbCell.sanitize = lambda _, value: Output(value) if isinstance(value, str) else value
