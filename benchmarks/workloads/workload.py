"""A launch beside PyTorch giving the same result."""

from collections.abc import Callable
from dataclasses import dataclass

import torch


@dataclass
class Workload:
    kernel: Callable[[], None]
    #: Gives its result.
    baseline: Callable[[], torch.Tensor]
    result: torch.Tensor
    tolerance: float = 0
    #: Whether the kernel adds to its result, which must then start as zeros.
    accumulates: bool = False

    def verify(self):
        self.result.fill_(0 if self.accumulates else torch.nan if self.result.is_floating_point() else -7)
        self.kernel()
        torch.testing.assert_close(self.result.double(), self.baseline().double(), atol=self.tolerance, rtol=0)
