"""Make nbval compare numbers to a tolerance.

Another processor or thread count rounds differently, which can tip a test clip over a probe's boundary. So a decimal
may move by a little, and a verdict is compared through the interval before it. Everything else must match.
"""

import math
import os
import re

from nbval.plugin import IPyNbCell

DECIMAL = re.compile(r"([-+]?\d+\.\d+)")
VERDICT = re.compile(r"(?<=\d\)) (holds|does not hold|negligible|undecided)")
os.environ.update(TQDM_DISABLE="1", HF_HUB_DISABLE_PROGRESS_BARS="1")  # progress bars hold timings


def close(a, b):
    """Within 0.02 for two decimals; a number shown more finely is held more tightly."""
    fine = max(len(number.split(".")[1]) for number in (a, b)) > 2
    return math.isclose(float(a), float(b), abs_tol=0.0031 if fine else 0.021, rel_tol=0.01)


class Output(str):
    __hash__ = str.__hash__

    def __eq__(self, other):
        ours, theirs = (DECIMAL.split(VERDICT.sub("", text)) for text in (self, other))
        words = [[text.split() for text in parts[::2]] for parts in (ours, theirs)]
        return words[0] == words[1] and all(map(close, ours[1::2], theirs[1::2]))

    def __ne__(self, other):
        return not self == other


IPyNbCell.sanitize = lambda _, value: Output(value) if isinstance(value, str) else value
