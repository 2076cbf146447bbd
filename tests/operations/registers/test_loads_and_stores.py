"""Loads, stores and pointers, against NumPy."""

import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import MTE2, MTE3, V, assert_same_values, grades_of, sync, tile
from kit.registers import BY_WIDTH, active, lanes_of, mask_bits, prepare, random_mask, register, run, untouched

vf = pl.Vf
BITS = random_mask()
BLOCKS = pl.DataCopyMode.DATA_BLOCK_COPY
COUNTING = np.arange(512, dtype=np.int32)

LOADS = {
    "NORM": lambda a, n: a[:n],
    "BRC": lambda a, n: a[:1].repeat(n),
    "US": lambda a, n: a[: n // 2].repeat(2),
    "DS": lambda a, n: a[: 2 * n : 2],
    "UNPK": lambda a, n: np.stack([a[: n // 2], 0 * a[: n // 2]], 1),
    "UNPK4": lambda a, n: a.view(np.uint8)[:64].astype(np.uint32),
    "BLK": lambda a, n: np.tile(a[: n // 8], 8),
    "E2B": lambda a, n: a[:8].repeat(n // 8),
    "DINTLV": lambda a, n: a[: 2 * n].reshape(n, 2).T,
}


@pytest.mark.parametrize("name", LOADS)
def test_load_distributions(name):
    a = register(pl.DT_UINT16, count=3)
    for dist in (each for each in pl.LoadDist if each.name.partition("_")[0] == name):

        def body(a, b, mask, out, dist=dist):
            loaded = vf.load_align(a, 16, dist)
            if name == "DINTLV":
                vf.store_align(out + 128, loaded[1], mask)
            vf.store_align(out, loaded[0] if name == "DINTLV" else loaded, mask)

        width = int(dist.name.partition("_B")[2] or 16) // 8
        expected = LOADS[name](a[16:].view(f"u{width}"), 256 // width).ravel().view(np.uint16)
        assert_same_values(run(body, a, out=(expected.size, np.uint16)), expected)


@pytest.mark.parametrize("dtype", BY_WIDTH[:3])
def test_store_distributions(dtype):
    a, b = register(dtype), register(dtype, 1)
    for dist in pl.StoreDist:
        name, _, bits = dist.name.partition("_B")
        width = 4 if name == "PACK4" else int(bits or dtype.bits()) // 8
        if (name, width) == ("PACK", 1):
            continue

        def body(a, b, mask, out, dist=dist, name=name):
            sources = (vf.load_align(a), vf.load_align(b))
            vf.store_align(out, *sources[: 2 if name == "INTLV" else 1], mask, dist=dist)

        lanes = a.view(f"u{width}")
        kept = lanes.astype(f"u{width // {'PACK': 2, 'PACK4': 4}.get(name, 1)}")
        expected = untouched(512 // kept.itemsize, kept.dtype)
        if name == "INTLV":
            expected[::2], expected[1::2] = lanes, b.view(lanes.dtype)
        elif name == "FIRST_ELEMENT":
            expected[0] = lanes[0]
        else:
            np.copyto(expected[: lanes.size], kept, where=active(BITS, lanes))
        kernel, *arrays = prepare(body, a, b, bits=BITS, out=(512, np.uint8))
        assert grades_of(kernel, *arrays) == [("warning", "undefined-data")] * (name == "INTLV")
        assert_same_values(arrays[-1][0], expected.view(np.uint8))


def test_masks_are_loaded_and_stored_as_bits():
    def body(a, b, mask, out):
        declared = vf.create_mask()
        declared = vf.load_align(a, dist=pl.LoadDist.US)
        vf.store_align(out, declared)
        declared = vf.load_align(a, dist=pl.LoadDist.DS)
        vf.store_align(out + 32, declared)
        vf.store_align(out + 64, mask, dist=pl.StoreDist.PACK)
        vf.store_align(out + 80, mask, dist=pl.StoreDist.PACK)

    a = register(pl.DT_UINT8)
    expected = [*mask_bits(a[:16]).repeat(2), *mask_bits(a[:64])[::2], *BITS[::2], *BITS[::2]]
    np.testing.assert_array_equal(mask_bits(run(body, a, bits=BITS, out=(96, np.uint8))), expected)


@pytest.mark.parametrize("stride", [0, 1, 3])
@pytest.mark.parametrize("bits", [np.ones(256, bool), BITS & (np.arange(256) // 32 != 2)])
def test_blocks_are_stored_by_lane_and_loaded_whole(stride, bits):
    def storing(a, b, mask, out):
        vf.store_align(out, vf.load_align(a), mask, stride, data_copy_mode=BLOCKS)

    def loading(a, b, mask, out):
        vf.store_align(out, vf.load_align(a, mask, block_stride=stride, data_copy_mode=BLOCKS), vf.create_mask())

    places = (np.arange(8)[:, None] * stride * 8 + np.arange(8)).ravel()
    expected = untouched(512, np.int32)
    for lane in np.flatnonzero(bits[::4]):
        expected[places[lane]] = lane
    assert_same_values(run(storing, COUNTING, bits=bits), expected)
    np.testing.assert_array_equal(run(loading, COUNTING, bits=bits)[:64], places * bits.reshape(8, 32).any(1).repeat(8))


def test_post_update_moves_one_name_only():
    @pl.vector_function
    def skip(pointer):
        vf.load_align(pointer, 64, post_update=True)

    def body(a, b, mask, out):
        start = a
        for _ in pl.range(4):
            skip(a)
            value = vf.load_align(a, 128, post_update=True)
            vf.store_align(out, value, mask, block_stride=4, repeat_stride=1, data_copy_mode=BLOCKS, post_update=True)
        vf.store_align(out + 224, vf.load_align(start), mask)

    result = run(body, COUNTING)
    np.testing.assert_array_equal(result[:256], COUNTING.reshape(4, 16, 8)[:, :8].swapaxes(0, 1).ravel())
    np.testing.assert_array_equal(result[256:320], COUNTING[:64])


@pytest.mark.parametrize("dialect", ["latest", "2026-08"])
def test_address_registers_in_both_spellings(dialect):
    def body(a, b, mask, out):
        for i in pl.range(2):
            for j in pl.range(10, 18, 2):
                source = vf.create_addr_reg(64, 128) if dialect == "latest" else vf.create_addr_reg(i, 64, j - 10, 64)
                vf.store_align(out, vf.load_align(a, source), mask, vf.create_addr_reg(i, 256, j // 2 - 5, 64))

    with tilepipe.options(dialect=dialect):
        np.testing.assert_array_equal(run(body, COUNTING), COUNTING.reshape(4, 2, 64).swapaxes(0, 1).ravel())


def test_unaligned_streams_and_plain_loads_and_stores():
    def body(a, b, mask, out):
        source, first, second = a + 3, out + 1, out + 205
        reader, one, other = vf.load_unalign_init(), vf.unalign_reg_for_store(), vf.unalign_reg_for_store()
        vf.load_unalign_pre(reader, source)
        for _ in pl.range(3):
            value = vf.load_unalign(reader, source, 61)
            vf.store_unalign(first, value, one, 61, post_update=True)
            vf.store_unalign(second, value, other, 1, post_update=True)
        vf.store_unalign_post(first, one, 0, post_update=True)
        vf.store_unalign_post(second, other, 0)
        source, target = a + 5, out + 301
        for _ in pl.range(2):
            vf.store(target, vf.load(source, 7), 9, post_update=True)
        target = out + 401
        vf.store_unalign(target, mask, one)
        vf.store_unalign_post(target, one)

    expected = untouched(512, np.int32)
    expected[1:184], expected[205:208] = COUNTING[3:186], [3, 64, 125]
    expected[301:319] = [*range(5, 14), *range(12, 21)]
    expected[401:403] = np.packbits(BITS[::4], bitorder="little").view(np.int32)
    assert_same_values(run(body, COUNTING, bits=BITS), expected)


@pytest.mark.parametrize(
    "names", ["INT8 UINT16", "FP16 UINT16", "UINT16 UINT32", "FP32 UINT32", "INT64 UINT32", "UINT64 UINT64"]
)
def test_gather_and_scatter(names):
    dtype, index_type = (pl.DataType[name] for name in names.split())

    def gathering(a, b, mask, out):
        vf.store_align(out, vf.gather(a, vf.load_align(b), mask), vf.create_mask(dtype=pl.DT_UINT8))

    def scattering(a, b, mask, out):
        vf.scatter(out, vf.load_align(a), vf.load_align(b), mask)

    a = register(dtype, count=2)
    a = a.view(f"u{a.itemsize}") if dtype.is_float() else a
    indices = np.random.default_rng(0).permutation(a.size)[: lanes_of(index_type)].astype(f"u{index_type.bits() // 8}")
    pitch = max(a.itemsize, indices.itemsize)
    on, used = BITS[::pitch], indices[: 256 // pitch]
    gathered = run(gathering, a, indices, bits=BITS, out=(256 // pitch, f"u{pitch}"))
    np.testing.assert_array_equal(gathered, a.view(f"u{a.itemsize}")[used] * on)
    expected = untouched(a.size, a.dtype)
    expected[used[on]] = a[: a.size // 2 : pitch // a.itemsize][on]
    assert_same_values(run(scattering, a, indices, bits=BITS), expected)


def test_gathered_blocks_follow_the_first_eight_lanes_of_the_mask():
    def body(a, b, mask, out):
        blocks = vf.gather(a, vf.load_align(b), mask, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_LOAD)
        vf.store_align(out, blocks, vf.create_mask())

    order = np.random.default_rng(0).permutation(64).astype(np.uint32)
    expected = COUNTING.reshape(64, 8)[order[:8]] * BITS[:32:4, None]
    np.testing.assert_array_equal(run(body, COUNTING, order * 32, bits=BITS)[:64], expected.ravel())


def test_offsets_and_slices_are_pointers_inside_and_outside_a_function():
    @pl.vector_function
    def copy(target, source, row):
        every = vf.create_mask()
        vf.store_align(target, vf.load_align(source), every)
        vf.store_align(64 + target, vf.load_align(source[row:, 64:]), every)
        vf.store_align(target + 192 - 64, vf.load_align(source, [row, source.shape[1]]), every)

    @pl.jit()
    def kernel(a: pl.Tensor[[4, 128], pl.DT_INT32], out: pl.Tensor[[1, 384], pl.DT_INT32], row: pl.DT_INT32):
        source, target = tile([4, 128], pl.DT_INT32), tile([1, 384], pl.DT_INT32, 0x1000)
        pl.load(source, a, [0, 0])
        sync(MTE2, V)
        copy(target, source[1:, 8:], row)
        copy(target + 192, source, row)
        sync(V, MTE3)
        pl.store(out, target, [0, 0])

    out = np.zeros((1, 384), np.int32)
    kernel(COUNTING.reshape(4, 128), out, 1)
    np.testing.assert_array_equal(out.reshape(6, 64), np.add.outer([136, 328, 392, 0, 192, 256], np.arange(64)))


@pytest.mark.parametrize("trips", [0, 1, 2, 7])
def test_registers_and_pointers_survive_control_flow(trips):
    def body(a, b, mask, out):
        x, y, z, pointer = vf.full(1), vf.full(2), vf.full(3), a
        for i in pl.range(trips):
            old = x
            x, y = y, vf.add(x, y, mask)
            if i == 1:
                continue
            count = 0
            while count < i:
                z = vf.add(z, vf.load_align(pointer, 8 * count), mask) if count % 2 else vf.sub(z, old, mask)
                count += 1
            pointer += 16
            if i == 5:
                break
            x, y = vf.interleave(y, x)
        for i in pl.range(3):
            vf.store_align(out, (x, y, z)[i], mask, 64 * i)

    x, y, z, offset = np.full(64, 1), np.full(64, 2), np.full(64, 3), 0
    for i in range(trips):
        old = x
        x, y = y, x + y
        if i == 1:
            continue
        for count in range(i):
            z = z + COUNTING[offset + 8 * count :][:64] if count % 2 else z - old
        offset += 16
        if i == 5:
            break
        x, y = np.stack([y, x], 1).reshape(2, 64)
    np.testing.assert_array_equal(run(body, COUNTING)[:192], [*x, *y, *z])


def test_a_repeat_stride_changes_no_plain_load_or_store():
    def body(a, b, mask, out):
        source, target = a + 5, out + 1
        for _ in pl.range(2):
            vf.store(
                target, vf.load(source, 7, post_update=True, repeat_stride=8), 9, post_update=True, repeat_stride=3
            )

    with tilepipe.options(dialect="2026-08"):
        assert run(body, COUNTING)[1:19].tolist() == [*range(5, 14), *range(12, 21)]
