"""Masks, fills and the operations that move lanes, against NumPy."""

import numpy as np
import pypto_pro.language as pl
import pytest

from kit import FLOATS, INTEGERS, NUMPY, S, V, assert_same_values, sync, tile
from kit.registers import BY_WIDTH, active, lanes_of, mask_bits, random_mask, register, run, zeroed

vf = pl.Vf
BITS = random_mask()
BYTES = register(pl.DT_UINT8)


@pl.vector_function
def put(out, index, value):
    """Stores a whole register as the output's register number `index`."""
    every = vf.create_mask(dtype=pl.DT_UINT8)
    vf.store_align(out, value, every, index * 2048 // out.dtype.bits(), dist=pl.StoreDist.NORM_B8)


def masks_from(body, count, **options):
    return mask_bits(run(body, BYTES, bits=BITS, out=(32 * count, np.uint8), **options)).reshape(count, 256)


def physical(lanes):
    bits = np.zeros(256, bool)
    bits[:: 256 // len(lanes)] = lanes
    return bits


@pytest.mark.parametrize("dtype", BY_WIDTH)
def test_patterns_and_counts(dtype):
    lanes = np.arange(lanes_of(dtype))
    special = {"ALL": lanes >= 0, "ALLF": lanes < 0, "M3": lanes % 3 == 0, "M4": lanes % 4 == 0}
    special |= {"H": lanes < lanes.size // 2, "Q": lanes < lanes.size // 4}
    for pattern in pl.MaskPattern:

        def patterned(a, b, mask, out, pattern=pattern):
            vf.store_align(out, vf.create_mask(pattern, dtype))

        expected = special[pattern.name] if pattern.name in special else lanes < int(pattern.name[2:])
        np.testing.assert_array_equal(masks_from(patterned, 1)[0], physical(expected))

    counts = (-5, 0, 3, 0x14, 64, 255, 2**40)

    def counted(a, b, mask, out):
        for i in pl.range(len(counts)):
            vf.store_align(out + 32 * i, vf.update_mask(counts[i], dtype=dtype))

    np.testing.assert_array_equal(masks_from(counted, len(counts)), [physical(lanes < count) for count in counts])


def test_mask_logic_and_routing_work_on_all_256_bits():
    def body(a, b, mask, out):
        x, y = vf.load_align(a, is_reg=False), vf.load_align(a + 32, is_reg=False)
        results = (
            *(vf.and_(x, y, mask), vf.or_(x, y, mask), vf.xor(x, y, mask), vf.not_(x, mask)),
            *(vf.select(x, y, mask), vf.move(x, mask), vf.move(x), vf.move_merg(x, y, mask)),
            *(vf.pack(x), vf.pack(x, part=pl.PackPart.UPPER), vf.unpack(x), vf.unpack(x, part=pl.PackPart.UPPER)),
        )
        for i in pl.range(len(results)):
            vf.store_align(out + 32 * i, results[i])

    x, y = mask_bits(BYTES[:64]).reshape(2, 256)
    none = np.zeros(128, bool)
    expected = [x & y & BITS, (x | y) & BITS, (x ^ y) & BITS, ~x & BITS, np.where(BITS, x, y), x & BITS, x]
    expected += [np.where(BITS, y, x), [*x[::2], *none], [*none, *x[::2]], physical(x[:128]), physical(x[128:])]
    np.testing.assert_array_equal(masks_from(body, 12), expected)


def test_get_mask_spr_decodes_a_bitmap_even_in_count_mode():
    def bitmap():
        pl.set_vec_mask(0x5, 0x8000000000000013)

    def count():
        pl.set_mask_count()
        pl.set_vec_mask(0, 16)

    def body(a, b, mask, out):
        vf.store_align(out, vf.get_mask_spr())
        vf.store_align(out + 32, vf.get_mask_spr(pl.MaskWidth.B16))

    for before, lanes in (bitmap, [0, 1, 4, 63, 64, 66]), (count, [4]):
        on = np.isin(np.arange(128), lanes)
        np.testing.assert_array_equal(masks_from(body, 2, before=before), [on[:64].repeat(4), on.repeat(2)])


def test_a_mask_from_the_bits_of_a_register():
    def body(a, b, mask, out):
        vf.store_align(out, vf.mask_gen_with_reg_tensor(vf.load_align(a, dtype=pl.DT_UINT32), offset=31))
        vf.store_align(out + 32, vf.mask_gen_with_reg_tensor(vf.load_align(a, dtype=pl.DT_FP16), offset=2))

    np.testing.assert_array_equal(
        masks_from(body, 2), [physical(mask_bits(BYTES[248:])), physical(mask_bits(BYTES[32:48]))]
    )


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_fills(dtype):
    def body(a, b, mask, out):
        kept = source = vf.load_align(a)
        put(out, 0, vf.full(5, dtype=dtype))
        put(out, 1, vf.full(source, mask))
        put(out, 2, vf.full(source, mask, pos=pl.DuplicatePos.HIGHEST))
        kept = vf.full(5, mask, dtype, mode=pl.MergeMode.MERGING)
        put(out, 3, kept)
        put(out, 4, vf.arange(100, dtype))
        put(out, 5, vf.arange(100, dtype, pl.IndexOrder.DECREASE_ORDER))
        put(out, 6, vf.arange(100, pl.IndexOrder.DECREASE_ORDER, dtype))

    a = register(dtype)
    five, rising = np.full_like(a, 5), (100 + np.arange(a.size)).astype(a.dtype)
    expected = [five, zeroed(BITS, np.full_like(a, a[0])), zeroed(BITS, np.full_like(a, a[-1]))]
    expected += [np.where(active(BITS, a), five, a), rising, rising[::-1], rising[::-1]]
    assert_same_values(run(body, a, bits=BITS, out=(7 * a.size, a.dtype)), np.concatenate(expected))


@pytest.mark.parametrize("dtype", BY_WIDTH)
def test_select_and_moves(dtype):
    def body(a, b, mask, out):
        x, y = vf.load_align(a), vf.load_align(b)
        put(out, 0, vf.select(x, y, mask))
        put(out, 1, vf.move_merg(y, x, mask))
        y = vf.move(x, mask)
        put(out, 2, y)
        put(out, 3, vf.bit_cast(vf.move(x), pl.DT_FP16))

    a, b = register(dtype), register(dtype, 1)
    expected = [np.where(active(BITS, a), a, b)] * 3 + [a]
    assert_same_values(run(body, a, b, bits=BITS, out=(4 * a.size, a.dtype)), np.concatenate(expected))


@pytest.mark.parametrize("dtype", BY_WIDTH)
def test_interleaving_registers_and_masks(dtype):
    def registers(a, b, mask, out):
        x, y = vf.load_align(a), vf.load_align(b)
        results = (*vf.interleave(x, y), *vf.de_interleave(x, y))
        for i in pl.range(4):
            put(out, i, results[i])

    def masks(a, b, mask, out):
        x = vf.load_align(a, is_reg=False)
        results = (*vf.interleave(x, mask, dtype), *vf.de_interleave(x, mask, dtype))
        for i in pl.range(4):
            vf.store_align(out + 32 * i, results[i])

    def routed(x, y):
        both = np.concatenate([x, y])
        return np.concatenate([np.stack([x, y], 1).ravel(), both[::2].ravel(), both[1::2].ravel()])

    a, b = register(dtype), register(dtype, 1)
    assert_same_values(run(registers, a, b, out=(4 * a.size, a.dtype)), routed(a, b))
    groups = (bits.reshape(a.size, -1) for bits in (mask_bits(BYTES[:32]), BITS))
    np.testing.assert_array_equal(masks_from(masks, 4).ravel(), routed(*groups))


@pytest.mark.parametrize("part", pl.PackPart)
@pytest.mark.parametrize("names", ["INT8 INT16", "UINT8 UINT16", "INT16 INT32", "UINT16 UINT32", "INT32 INT64"])
def test_pack_and_unpack(names, part):
    narrow, wide = (pl.DataType[name] for name in names.split())

    def packing(a, b, mask, out):
        put(out, 0, vf.pack(vf.load_align(a), narrow, part))

    def unpacking(a, b, mask, out):
        put(out, 0, vf.unpack(vf.load_align(a), wide, part))

    expected = np.zeros((2, lanes_of(wide)), NUMPY[narrow])
    expected[part.value] = register(wide).astype(NUMPY[narrow])
    assert_same_values(run(packing, register(wide), out=(expected.size, expected.dtype)), expected.ravel())
    expected = register(narrow).reshape(2, -1)[part.value].astype(NUMPY[wide])
    assert_same_values(run(unpacking, register(narrow), out=(expected.size, expected.dtype)), expected)


@pytest.mark.parametrize("dtype", [pl.DT_UINT8, pl.DT_UINT16, pl.DT_INT32])
def test_squeeze_unsqueeze_and_gather_from_a_register(dtype):
    def body(a, b, mask, out):
        put(out, 0, vf.squeeze(vf.load_align(a), mask))
        put(out, 1, vf.unsqueeze(mask, dtype))
        put(out, 2, vf.gather(vf.load_align(a), vf.load_align(b)))

    a, b = register(dtype), register(dtype, 1)
    b[0] = np.array(-1).astype(b.dtype)
    on = active(BITS, a)
    expected = [a[on], np.zeros(np.sum(~on)), on.cumsum() - on, a[b.astype(int) % a.size]]
    np.testing.assert_array_equal(run(body, a, b, bits=BITS, out=(3 * a.size, a.dtype)), np.concatenate(expected))


def test_squeezed_stores_append_across_functions_until_clear_spr():
    @pl.vector_function
    def keep(out, low, high, restarts):
        if restarts:
            vf.clear_spr()
        values, every, stream = vf.arange(1, dtype=pl.DT_INT32), vf.create_mask(), vf.unalign_reg_for_store()
        kept = vf.squeeze(values, vf.le(values, high, vf.gt(values, low, every)))
        vf.squeeze_store_unalign(out, kept, stream)
        vf.squeeze_store_unalign_post(out, stream)

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 64], pl.DT_INT32], count: pl.Tensor[[1], pl.DT_INT64]):
        kept = tile([1, 64], pl.DT_INT32)
        pl.expands(kept, 0)
        keep(kept, 0, 5, True)
        keep(kept, 48, 64, True)
        keep(kept, 0, 3, False)
        keep(kept, 3, 16, False)
        sync(V, S)
        count[0] = pl.get_spr()
        sync(V, pl.PipeType.MTE3)
        pl.store(out, kept, [0, 0])

    out, count = np.ones((1, 64), np.int32), np.zeros(1, np.int64)
    kernel(out, count)
    assert out[0].tolist() == [*range(49, 65), *range(1, 17), *[0] * 32]
    assert count[0] == 32 * 4
