"""A 3x3 convolution of FP16 images with padding and a stride, as matmuls on the cube cores.

`img2col` turns an image into a matrix with a row for each output position and a column for each weight of a filter.
Its product with the filters has a column for each output channel.
"""

import pypto_pro.language as pl
import torch

Space = pl.MemorySpace

KERNEL, STRIDE, PADDING = 3, 2, 1
#: The largest height and width of an image.
SIDE = 32
#: One matmul covers this many output positions, filters and input channels.
POSITIONS, FILTERS, CHANNELS = 64, 64, 16
DEPTH = KERNEL * KERNEL * CHANNELS


def tile_pair(space, shape, dtype, layout, address, first_id):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=tile_type, addrs=address, mutex_ids=[first_id, first_id + 1])


@pl.jit()
def convolution(
    x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP16, pl.NCHW],
    weights: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, KERNEL, KERNEL], pl.DT_FP16, pl.NCHW],
    out: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC, pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32, pl.NCHW],
):
    images = tile_pair(Space.Mat, [1, 1, SIDE, SIDE, CHANNELS], pl.DT_FP16, pl.NC1HWC0, 0x00000, 0)
    banks = tile_pair(Space.Mat, [KERNEL * KERNEL, FILTERS // 16, 16, CHANNELS], pl.DT_FP16, pl.FRACTAL_Z, 0x10000, 2)
    lefts = tile_pair(Space.Left, [POSITIONS, DEPTH], pl.DT_FP16, pl.NZ, 0, 4)
    rights = tile_pair(Space.Right, [DEPTH, FILTERS], pl.DT_FP16, pl.ZN, 0, 6)
    accumulators = tile_pair(Space.Acc, [POSITIONS, FILTERS], pl.DT_FP32, pl.NZ, 0, 8)
    batch, channels, height, width = x.shape
    _, filters, out_height, out_width = out.shape
    positions = out_height * out_width
    with pl.section_cube():
        window = pl.Img2ColConfig(
            kernel=[KERNEL, KERNEL],
            stride=[STRIDE, STRIDE],
            dilation=[1, 1],
            padding=[PADDING, PADDING, PADDING, PADDING],
        )
        for index in pl.range(pl.get_block_idx(), batch, pl.get_block_num()):
            for first_filter in pl.range(0, filters, FILTERS):
                for position in pl.range(0, positions, POSITIONS):
                    m, n = min(POSITIONS, positions - position), min(FILTERS, filters - first_filter)
                    sums = accumulators.next()
                    pl.set_validshape(sums, [m, n])
                    for channel in pl.range(0, channels, CHANNELS):
                        image, bank, left, right = images.next(), banks.next(), lefts.next(), rights.next()
                        # The padding surrounds the valid shape. Channels past the last are loaded as zeros.
                        pl.set_validshape(image, [1, 1, height, width, CHANNELS])
                        pl.set_validshape(bank, [KERNEL * KERNEL, (n + 15) // 16, 16, CHANNELS])
                        pl.load(image, x, [index, channel, 0, 0])
                        pl.load(bank, weights, [first_filter, channel, 0, 0])
                        pl.set_validshape(left, [m, DEPTH])
                        pl.set_validshape(right, [DEPTH, n])
                        pl.img2col(left, image, config=window, pos_m=position, pos_k=0)
                        pl.move(right, bank, [0, 0])
                        # A small matmul may overtake the one before it.
                        if m * n < 10 * 16 * 16:
                            pl.system.bar_m()
                        if channel == 0:
                            pl.matmul(sums, left, right)
                        else:
                            pl.matmul_acc(sums, sums, left, right)
                    # The positions run on from one row of the output into the next.
                    pl.store(out, sums, [index, first_filter, position // out_width, position % out_width])


def main():
    torch.manual_seed(0)
    # 40 channels, 70 filters and 14 x 15 positions: each ends in a partly filled tile.
    x, weights = torch.randn(3, 40, 27, 30).half(), torch.randn(70, 40, KERNEL, KERNEL).half()
    expected = torch.conv2d(x.float(), weights.float(), stride=STRIDE, padding=PADDING)
    out = torch.empty_like(expected)
    convolution[None, 3](x, weights, out)
    torch.testing.assert_close(out, expected, rtol=1e-4, atol=1e-3)
    print("convolution: matches PyTorch")


if __name__ == "__main__":
    main()
