"""Checks random calls against PyTorch in double precision, one for each seed from the first on."""

import argparse
import itertools
import random
import sys
import time
import traceback

import torch

from differential.dice import CASES_PER_RECIPE
from differential.run import OPERATIONS, operation_of, run


def _arguments():
    parser = argparse.ArgumentParser("python -m differential", description=__doc__)
    parser.add_argument("--device", default="cuda", help="a device of PyTorch's; cpu is the emulator (default: cuda)")
    parser.add_argument("--seed", type=int, help="the first seed (default: a random one)")
    parser.add_argument("--seconds", type=float, default=60, help="start no case after this long (default: 60)")
    parser.add_argument("--cases", type=int, help="run this many instead")
    parser.add_argument("--reach", type=int, help="the largest usual extent (default: 700, or 150 on the emulator)")
    parser.add_argument("--only", choices=OPERATIONS, nargs="+", default=OPERATIONS, help="skip other operations")
    return parser.parse_args()


def main():
    given = _arguments()
    torch.set_num_threads(1)  # Other processes have the other cores.
    first = random.randrange(10**9) * CASES_PER_RECIPE if given.seed is None else given.seed
    reach = given.reach or (150 if given.device == "cpu" else 700)
    deadline = time.monotonic() + given.seconds
    seeds = (seed for seed in itertools.count(first) if operation_of(seed) in given.only)
    if given.cases is None:
        seeds = itertools.takewhile(lambda _: time.monotonic() < deadline, seeds)
    ran, failed = 0, []
    for seed in itertools.islice(seeds, given.cases):
        ran += 1
        if seed % CASES_PER_RECIPE == 0:  # A crash leaves this behind.
            print(f"seed {seed}: {operation_of(seed)}", file=sys.stderr, flush=True)
        try:
            run(seed, given.device, reach)
        except AssertionError as failure:
            failed.append(seed)
            print(traceback.format_exc() if given.cases == 1 else f"FAILED {failure}", flush=True)
            if given.device != "cpu":
                torch.cuda.synchronize(given.device)  # After a fault on the GPU nothing else can run.
    print(f"{ran} cases from seed {first}; {len(failed)} failed", *failed)
    return 1 if failed else 0


sys.exit(main())
