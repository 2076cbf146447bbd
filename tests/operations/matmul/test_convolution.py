"""Convolution tiles, their loads, img2col, the move of filters, and the store to an image."""

import numpy as np
import pypto_pro.language as pl
import pytest
import torch

import tilepipe
from kit import NUMPY, assert_blames, assert_refused, findings_of, small_integers
from kit.cube import L0A, L0B, L0C, L1, UB, any_shape

D, F16, F32 = pl.DYNAMIC, pl.DT_FP16, pl.DT_FP32


def group(shape, dtype, space, ids, addr=0, layout=None):
    tile_type = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout)
    return pl.make_tile_group(type=tile_type, addrs=addr, mutex_ids=ids)


def as_torch(array):
    return torch.from_numpy(array.astype(np.float32))


def blocks(count, size=16):
    return -(-count // size)


def convolve(
    channels=16,
    filters=16,
    image=(7, 9),
    kernel=(3, 3),
    stride=(1, 1),
    dilation=(1, 1),
    padding=(0, 0, 0, 0),
    pad_value=0,
    dtype=F16,
    out_dtype=F32,
    five_axes=False,
):
    """Convolves two images in windows of 32 x 48, in tiles that are declared too large. Compares with torch."""
    x, w = small_integers((2, channels, *image), dtype), small_integers((filters, channels, *kernel), dtype, seed=1)
    top, bottom, before, after = padding
    padded = torch.nn.functional.pad(as_torch(x), (before, after, top, bottom), value=pad_value)
    expected = torch.conv2d(padded, as_torch(w), stride=stride, dilation=dilation).numpy().astype(NUMPY[out_dtype])
    c1, n1, area = blocks(channels), blocks(filters), kernel[0] * kernel[1]
    image_valid = [1, c1, *image, 16]
    bank_valid = [c1, *kernel, 16 * n1, 16] if five_axes else [c1 * area, n1, 16, 16]
    image_shape = [2, c1 + 1, image[0] + 1, image[1] + 2, 16]
    bank_shape = [c1 + 1, *kernel, 16 * n1 + 16, 16] if five_axes else [c1 * area + 1, n1 + 1, 16, 16]
    depth, width, positions = c1 * area * 16, expected.shape[3], expected[0, 0].size
    config = pl.Img2ColConfig(kernel=kernel, stride=stride, dilation=dilation, padding=padding, pad_value=pad_value)

    @pl.jit()
    def conv2d(
        x: pl.Tensor[[D, D, D, D], dtype, pl.NCHW],
        w: pl.Tensor[[D, D, D, D], dtype, pl.NCHW],
        out: pl.Tensor[[D, D, D, D], out_dtype, pl.NCHW],
    ):
        with pl.section_cube():
            source = group(image_shape, dtype, L1, [0], 0, pl.NC1HWC0).current()
            bank = group(bank_shape, dtype, L1, [1], 0x30000, pl.FRACTAL_Z).current()
            lefts, rights = group([32, 48], dtype, L0A, [2, 3]), group([48, 32], dtype, L0B, [4, 5])
            accumulators = group([32, 32], F32, L0C, [6, 7])
            pl.set_validshape(source, image_valid)
            pl.set_validshape(bank, bank_valid)
            pl.load(source, x, [pl.get_block_idx(), 0, 0, 0])
            pl.load(bank, w, [0, 0, 0, 0])
            for row in pl.range(0, positions, 32):
                for col in pl.range(0, filters, 32):
                    m, n, sums = min(32, positions - row), min(32, filters - col), accumulators.next()
                    pl.set_validshape(sums, [m, n])
                    for first in pl.range(0, depth, 48):
                        k, left, right = min(48, depth - first), lefts.next(), rights.next()
                        pl.set_validshape(left, [m, k])
                        pl.set_validshape(right, [k, n])
                        pl.img2col(left, source, config=config, pos_m=row, pos_k=first)
                        pl.move(right, bank, [first, col])
                        pl.system.bar_m()
                        if first == 0:
                            pl.matmul(sums, left, right)
                        else:
                            pl.matmul_acc(sums, sums, left, right)
                    pl.store(out, sums, [pl.get_block_idx(), col, row // width, row % width])

    out = np.zeros_like(expected)
    assert findings_of(conv2d[None, 2], x, w, out) == []
    np.testing.assert_array_equal(out, expected)


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize(
    "options",
    [
        {"kernel": (1, 1), "channels": 64},
        {"padding": (1, 1, 1, 1), "channels": 3, "filters": 5},
        {"padding": (0, 3, 2, 1), "pad_value": -1.5, "kernel": (2, 4), "channels": 32},
        {"padding": (2, 0, 0, 1), "pad_value": 2, "dtype": pl.DT_BF16, "out_dtype": pl.DT_BF16},
        {"stride": (2, 3), "image": (12, 20), "filters": 50, "out_dtype": F16},
        {"dilation": (3, 2), "padding": (1, 1, 4, 4), "stride": (1, 2), "channels": 20},
        {"five_axes": True, "kernel": (3, 2), "channels": 40, "filters": 33},
        {"kernel": (7, 9)},
    ],
    ids=str,
)
def test_a_convolution_in_windows_equals_torch(options):
    convolve(**options)


@pytest.mark.parametrize(
    "options", [{"check": "off"}, {"dialect": "2026-08", "check": "off"}, {"threads": 1}, {"threads": 2}], ids=str
)
def test_the_options_change_no_value(options):
    with tilepipe.options(**options):
        convolve(channels=20, filters=32, image=(8, 8), padding=(1, 1, 1, 1), kernel=(3, 3))


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("whole_filters", [True, False])
def test_a_volume_is_convolved_slice_by_slice(whole_filters):
    x, w = small_integers((1, 24, 5, 4, 8), F16), small_integers((20, 24, 3, 3, 3), F16, seed=1)
    expected = torch.conv3d(as_torch(x), as_torch(w), padding=(0, 1, 1)).numpy()
    bank_shape = [2 * 27 if whole_filters else 2 * 9, 2, 16, 16]

    @pl.jit()
    def conv3d(
        x: pl.Tensor[[D, D, D, D, D], F16, pl.NCDHW],
        w: pl.Tensor[[D, D, D, D, D], F16, pl.NCDHW],
        out: pl.Tensor[[D, D, D, D, D], F32, pl.NCDHW],
    ):
        with pl.section_cube():
            planes = group([1, 1, 2, 4, 8, 16], F16, L1, [0, 1], 0, pl.NDC1HWC0)
            bank = group(bank_shape, F16, L1, [2], 0x10000, pl.FRACTAL_Z_3D).current()
            lefts, rights = group([32, 144], F16, L0A, [3, 4]), group([144, 32], F16, L0B, [5, 6])
            sums = group([32, 32], F32, L0C, [7]).current()
            config = pl.Img2ColConfig(kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[1, 1, 1, 1])
            pl.set_validshape(sums, [32, 20])
            for d in pl.range(3):
                for kd in pl.range(3):
                    plane = planes.next()
                    pl.load(plane, x, [0, 0, d + kd, 0, 0])
                    pl.load(bank, w, [0, 0, 0 if whole_filters else kd, 0, 0])
                    for c1 in pl.range(2):
                        left, right = lefts.next(), rights.next()
                        pl.img2col(left, plane, config=config, pos_m=0, pos_k=144 * c1)
                        pl.move(right, bank, [144 * (3 * c1 + kd if whole_filters else c1), 0])
                        pl.system.bar_m()
                        if kd + c1 == 0:
                            pl.matmul(sums, left, right)
                        else:
                            pl.matmul_acc(sums, sums, left, right)
                pl.store(out, sums, [0, 0, d, 0, 0])

    out = np.zeros_like(expected)
    assert findings_of(conv3d, x, w, out) == []
    np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [pl.DT_INT8, pl.DT_FP8E4M3FN, F16, F32], ids=str)
def test_filters_of_each_width_reach_l0b_in_the_order_of_their_taps(dtype):
    c0 = 32 // np.dtype(NUMPY[dtype]).itemsize
    depth, sums_dtype = 4 * c0, pl.DT_INT32 if dtype == pl.DT_INT8 else F32
    plain, filters, result = any_shape(dtype), any_shape(dtype, 4), any_shape(sums_dtype)

    @pl.jit()
    def kernel(a: plain, w: filters, out: result):
        with pl.section_cube():
            rows = group([32, depth], dtype, L1, [0]).current()
            bank = group([4, 2, 16, c0], dtype, L1, [1], 0x8000, pl.FRACTAL_Z).current()
            left, right = group([32, depth], dtype, L0A, [2]).current(), group([depth, 32], dtype, L0B, [3]).current()
            sums = group([32, 32], sums_dtype, L0C, [4]).current()
            pl.load(rows, a, [0, 0])
            pl.load(bank, w, [3, 5, 0, 0])
            pl.move(left, rows)
            pl.move(right, bank, [0, 0])
            pl.matmul(sums, left, right)
            pl.store(out, sums, [0, 0])

    a, w = small_integers((32, depth), dtype), small_integers((40, 80, 1, 2), dtype, seed=1)
    out = np.zeros((32, 32), NUMPY[sums_dtype])
    assert findings_of(kernel, a, w, out) == []
    matrix = w[3:35, 5 : 5 + 2 * c0].astype(np.float32).reshape(32, 2, c0, 2).transpose(1, 3, 2, 0).reshape(depth, 32)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ matrix)


SOURCE = """
import pypto_pro.language as pl

Space = pl.MemorySpace
D = pl.DYNAMIC

def one(tile_type, addr, mutex):
    return pl.make_tile_group(type=tile_type, addrs=addr, mutex_ids=[mutex]).current()

@pl.jit()
def kernel(
    x: pl.Tensor[[D, D, D, D], pl.DT_FP16, pl.NCHW],
    w: pl.Tensor[[D, D, D, D], pl.DT_FP16, pl.NCHW],
    out: pl.Tensor[[D, D, D, D], pl.DT_FP32, pl.NCHW],
    zero: pl.DT_INT64,
):
    image_type = pl.TileType(shape=[1, 1, 4, 8, 16], dtype=pl.DT_FP16, target_memory=Space.Mat, layout=pl.NC1HWC0)
    bank_type = pl.TileType(shape=[9, 1, 16, 16], dtype=pl.DT_FP16, target_memory=Space.Mat, layout=pl.FRACTAL_Z)
    with pl.section_cube():
        image = one(image_type, 0, 0)
        bank = one(bank_type, 0x8000, 1)
        left = one(pl.TileType(shape=[32, 144], dtype=pl.DT_FP16, target_memory=Space.Left), 0, 2)
        right = one(pl.TileType(shape=[144, 16], dtype=pl.DT_FP16, target_memory=Space.Right), 0, 3)
        sums = one(pl.TileType(shape=[32, 16], dtype=pl.DT_FP32, target_memory=Space.Acc), 0, 4)
        config = pl.Img2ColConfig(kernel=[3, 3], stride=[1, 1], dilation=[1, 1], padding=[1, 1, 1, 1])
        pl.load(image, x, [1, 4, 2, 3])
        pl.load(bank, w, [0, 0, 0, 0])
        pl.img2col(left, image, config=config, pos_m=0, pos_k=0)
        pl.move(right, bank, [0, 0])
        pl.matmul(sums, left, right)
        pl.store(out, sums, [0, 0, 0, 0])
"""


@pytest.fixture
def edited(load):
    """SOURCE with one text replaced, and its arguments."""

    def edited(old="pl.jit", new="pl.jit"):
        assert SOURCE.count(old) == 1
        x, w = small_integers((2, 20, 7, 12), F16), small_integers((16, 16, 3, 3), F16, seed=1)
        return load(SOURCE.replace(old, new)).kernel, x, w, np.zeros((1, 16, 4, 8), np.float32), 0

    return edited


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("padding", ["[1, 1, 1, 1]", "[zero + 1, zero + 257, 1, zero - 255]"])
def test_padding_surrounds_the_loaded_window_and_has_8_bits(edited, padding):
    kernel, x, w, out, zero = edited("[1, 1, 1, 1]", padding)
    with tilepipe.record(timeline=True) as run:
        kernel(x, w, out, zero)
    assert not run.launches[0].findings
    np.testing.assert_array_equal(out, torch.conv2d(as_torch(x[1:, 4:, 2:6, 3:11]), as_torch(w), padding=1))


def after_config(statement):
    return "pl.load(image", f"{statement}\n        pl.load(image"


REFUSALS = [
    ("memory-space", "image_type =", "Space.Mat, layout=pl.NC1HWC0", "Space.Vec, layout=pl.NC1HWC0"),
    ("shape-mismatch", "image_type =", "[1, 1, 4, 8, 16]", "[1, 4, 8, 16]"),
    ("shape-mismatch", "image_type =", "[1, 1, 4, 8, 16]", "[1, 1, 4, 8, 32]"),
    ("shape-mismatch", "bank_type =", "[9, 1, 16, 16]", "[9, 2, 8, 16]"),
    ("shape-mismatch", "bank_type =", "[9, 1, 16, 16]", "[1, 3, 3, 24, 16]"),
    ("invalid-argument", "image_type =", "pl.NC1HWC0", "pl.NC1HWC0, fractal=512"),
    ("invalid-argument", "image_type =", "pl.NC1HWC0", "pl.NC1HWC0, pad=pl.TilePad.zero"),
    ("invalid-argument", "image_type =", "pl.NC1HWC0", "pl.NC1HWC0, compact=0"),
    ("invalid-argument", "set_validshape", *after_config("pl.set_validshape(image, [4, 8])")),
    ("out-of-bounds", "set_validshape", *after_config("pl.set_validshape(image, [1, 1, 5, 8, 16])")),
    ("invalid-argument", "pl.load(image", "[1, 4, 2, 3]", "[1, 4, 2, 3], order=[2, 3]"),
    ("invalid-argument", "pl.load(image", "[1, 4, 2, 3]", "[1, 4, 2]"),
    ("dtype-mismatch", "pl.load(image", "pl.load(image, x", "pl.load(image, out"),
    ("shape-mismatch", "pl.load(bank", "pl.FRACTAL_Z", "pl.FRACTAL_Z_3D"),
    ("invalid-argument", "Img2ColConfig", "stride=[1, 1]", "stride=[0, 1]"),
    ("invalid-argument", "Img2ColConfig", "dilation=[1, 1]", "dilation=[1, 64]"),
    ("invalid-argument", "Img2ColConfig", "[1, 1, 1, 1]", "[1, 1]"),
    ("invalid-argument", "Img2ColConfig", "[1, 1, 1, 1]", "[1, 1, 1, 256]"),
    ("invalid-argument", "Img2ColConfig", "kernel=[3, 3]", "kernel=[3, zero + 3]"),
    ("out-of-bounds", "pl.img2col", "pos_m=0", "pos_m=-16"),
    ("layout-mismatch", "pl.img2col", "(left, image", "(left, bank"),
    ("memory-space", "pl.img2col", "(left, image", "(right, image"),
    ("invalid-argument", "pl.move", "bank, [0, 0]", "bank"),
    ("invalid-argument", "pl.move", "bank, [0, 0]", "bank, [0, 0], scale=2.0"),
    ("layout-mismatch", "pl.move", "(right, bank", "(right, image"),
    ("memory-space", "pl.move", "(right, bank", "(left, bank"),
    *(
        ("invalid-argument", "pl.store", "sums, [0, 0, 0, 0]", f"sums, [0, 0, 0, 0], {option}")
        for option in (
            "order=[2, 3]",
            "scale=2.0",
            "relu_pre_mode=pl.ReluPreMode.NormalRelu",
            "phase=pl.STPhase.Final",
            "atomic=pl.AtomicType.AtomicAdd",
        )
    ),
]


@pytest.mark.parametrize(("code", "blamed", "old", "new"), REFUSALS, ids=[case[3] for case in REFUSALS])
def test_what_is_refused(edited, code, blamed, old, new):
    assert_refused(code, blamed, *edited(old, new))


FAULTS = [
    ("out-of-bounds", "pl.load(image", "[1, 4, 2, 3]", "[2, 4, 2, 3]"),
    ("out-of-bounds", "pl.load(image", "[1, 4, 2, 3]", "[1, 4, 4, 3]"),
    ("out-of-bounds", "pl.load(image", "[1, 4, 2, 3]", "[1, 4, 2, 5]"),
    ("out-of-bounds", "pl.load(image", "[1, 4, 2, 3]", "[1, zero - 1, 2, 3]"),
    ("out-of-bounds", "set_validshape", *after_config("pl.set_validshape(image, [1, 1, zero + 5, 8, 16])")),
    ("out-of-bounds", "pl.img2col", "pos_k=0", "pos_k=16"),
    ("out-of-bounds", "pl.img2col", "pos_m=0", "pos_m=zero - 1"),
    ("out-of-bounds", "pl.move", "bank, [0, 0]", "bank, [zero + 16, 0]"),
    ("out-of-bounds", "pl.store", "sums, [0, 0, 0, 0]", "sums, [0, 0, 0, 1]"),
    ("out-of-bounds", "pl.store", "sums, [0, 0, 0, 0]", "sums, [0, 1, 0, 0]"),
    ("shape-mismatch", "pl.load(bank", "[9, 1, 16, 16]", "[10, 1, 16, 16]"),
    ("undefined-data", "pl.store", "pl.load(image, x, [1, 4, 2, 3])", ""),
    ("undefined-data", "pl.store", "pl.load(bank, w, [0, 0, 0, 0])", ""),
    # The image has no positions for the last rows.
    ("undefined-data", "pl.store", "pos_m=0", "pos_m=16"),
    ("race", "pl.img2col", "one(image_type, 0, 0)", "pl.make_tile(image_type, addr=0)"),
    ("race", "pl.move", "one(bank_type, 0x8000, 1)", "pl.make_tile(bank_type, addr=0x8000)"),
    ("pitch-mismatch", "pl.img2col", "pl.matmul(", "pl.set_validshape(left, [16, 144])\n        pl.matmul("),
]


@pytest.mark.parametrize(("code", "blamed", "old", "new"), FAULTS, ids=[f"{case[0]} {case[3]}" for case in FAULTS])
def test_what_is_found_while_running(edited, code, blamed, old, new):
    finding = findings_of(*edited(old, new))[0]
    assert finding.code == code, str(finding)
    assert_blames(finding, blamed)


def test_blocks_that_store_other_values_to_one_image_race(edited):
    kernel, *arguments = edited("[1, 4, 2, 3]", "[pl.get_block_idx(), 4, 2, 3]")
    (finding,) = findings_of(kernel[None, 2], *arguments)
    assert (finding.severity, finding.code) == ("error", "race")
    assert_blames(finding, "pl.store")


def test_only_the_accumulator_is_stored_to_an_image():
    @pl.jit()
    def kernel(out: any_shape(F32, 4, pl.NCHW)):
        with pl.section_vector():
            pl.store(out, group([4, 8], F32, UB, [0]).current(), [0, 0, 0, 0])

    assert_refused("memory-space", "pl.store", kernel, np.zeros((1, 1, 4, 8), np.float32))


@pytest.mark.parametrize(
    ("c1", "height", "width", "is_fine"), [(2, 4, 8, True), (1, 2, 8, True), (2, 2, 8, False), (1, 4, 4, False)]
)
def test_an_image_that_is_narrowed_after_its_load(c1, height, width, is_fine):
    positions, depth = height * width, 16 * c1
    config = pl.Img2ColConfig(kernel=[1, 1], stride=[1, 1], dilation=[1, 1], padding=[0, 0, 0, 0])

    @pl.jit()
    def kernel(x: pl.Tensor[[1, 32, 4, 8], F16, pl.NCHW], w: any_shape(F16), out: any_shape(F32)):
        with pl.section_cube():
            source = group([1, 2, 4, 8, 16], F16, L1, [0], 0, pl.NC1HWC0).current()
            weights = group([depth, 16], F16, L1, [1], 0x1000).current()
            left, right = (
                group([positions, depth], F16, L0A, [2]).current(),
                group([depth, 16], F16, L0B, [3]).current(),
            )
            sums = group([positions, 16], F32, L0C, [4]).current()
            pl.load(source, x, [0, 0, 0, 0])
            pl.load(weights, w, [0, 0])
            pl.set_validshape(source, [1, c1, height, width, 16])
            pl.img2col(left, source, config=config, pos_m=0, pos_k=0)
            pl.move(right, weights)
            pl.matmul(sums, left, right)
            pl.store(out, sums, [0, 0])

    x, w = small_integers((1, 32, 4, 8), F16), small_integers((depth, 16), F16, seed=1)
    out = np.zeros((positions, 16), np.float32)
    codes = [finding.code for finding in findings_of(kernel, x, w, out)]
    assert np.array_equal(out, x[0, :depth, :height, :width].reshape(depth, -1).T.astype("f4") @ w) == is_fine
    assert codes == ([] if is_fine else ["pitch-mismatch"])
