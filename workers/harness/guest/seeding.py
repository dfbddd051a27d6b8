"""Seeds the generators that a kit's code may draw from."""

import random
import sys

import torch


def seed_all(seed: int) -> None:
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        torch.manual_seed(seed)
    else:  # For each device that has not started, torch would take a millisecond to queue the seed.
        torch.default_generator.manual_seed(seed)
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)
