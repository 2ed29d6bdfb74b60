"""Time physnb against the authors' recipe, in turns, and print a CSV. See docs/speed.md."""

import argparse
import sys

from physnb.speed import PARTS, benchmark

parser = argparse.ArgumentParser("python -m physnb.speed", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"of {', '.join(PARTS)}; by default all, in 45 minutes and 16 GB")
parser.add_argument("--repeats", type=int, default=3, help="turns of each arm; by default 3")
parser.add_argument("--compile", action=argparse.BooleanOptionalAction, help="the full-size blocks; by default on CUDA")
options = parser.parse_args()
if unknown := [part for part in options.parts if part not in PARTS]:
    parser.error(f"there is no part {', '.join(unknown)}; choose from {', '.join(PARTS)}")
benchmark(**vars(options)).to_csv(sys.stdout, index=False, float_format="%.4g")
