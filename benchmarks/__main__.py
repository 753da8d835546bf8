"""``python -m benchmarks [WORD ...]`` runs the benchmarks whose names hold one of the words, or all."""

import multiprocessing
import sys

from benchmarks import BENCHMARKS, report

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name in BENCHMARKS:
            if any(word in name for word in sys.argv[1:] or [""]):
                pool.apply(report, [name])
