"""A suite as it is written for the device. Run it with `pytest --tilepipe`."""

import pytest
import torch
from square import Square


@pytest.mark.parametrize("rows", [1, 4, 33])
def test_values_and_gradients(rows):
    x = torch.randn(rows, 64).npu().requires_grad_()
    y = Square.apply(x)
    torch.testing.assert_close(y, x * x)
    torch.testing.assert_close(torch.autograd.grad(y, x, x)[0], 2 * x * x)
