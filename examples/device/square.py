"""A script as it is written for the device: a kernel inside an autograd function. Run it with `tilepipe run`."""

import pypto_pro.language as pl
import torch
import torch_npu  # noqa: F401


@pl.jit()
def multiply(
    x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
):
    row = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    lefts = pl.make_tile_group(type=row, addrs=0, mutex_ids=[0, 1])
    rights = pl.make_tile_group(type=row, addrs=512, mutex_ids=[2, 3])
    with pl.section_vector():
        for i in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            left = lefts.next()
            right = rights.next()
            pl.load(left, x, [i, 0])
            pl.load(right, y, [i, 0])
            pl.mul(left, left, right)
            pl.store(out, left, [i, 0])


def product(x, y):
    out = torch.empty_like(x)
    multiply[None, 4](x.contiguous(), y.contiguous(), out)
    return out


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return product(x, x)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return product(2 * x, grad)


if __name__ == "__main__":
    x = torch.randn(32, 64, device="npu:0", requires_grad=True)
    Square.apply(x).sum().backward()
    torch.testing.assert_close(x.grad, 2 * x)
    print("square: matches PyTorch")
