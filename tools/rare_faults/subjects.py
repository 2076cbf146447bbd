"""Correct kernels, each with a case that launches it and checks the result, and the arguments that it takes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tools import ROOT

Names = dict[str, Any]

_PRELUDE = """
import pypto_pro.language as pl

MTE2, V, MTE3 = pl.PipeType.MTE2, pl.PipeType.V, pl.PipeType.MTE3


def post(source, target, event_id):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event_id)


def take(source, target, event_id):
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event_id)
"""

# Each block copies its share of a vector, with double buffers and flags.
_BY_FLAGS = """
@pl.jit(auto_mutex=False)
def copy(x: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32], out: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP32]):
    slots = pl.make_tile_group(type=pl.TileType(shape=[1, 256], dtype=pl.DT_FP32), addrs=0, depth=2)
    size = x.shape[1]
    tiles = (size + 255) // 256
    share = (tiles + pl.get_block_num() - 1) // pl.get_block_num()
    first = pl.get_block_idx() * share
    count = max(0, min(share, tiles - first))
    with pl.section_vector():
        for i in pl.range(count):
            slot = slots[i % 2]
            width = min(256, size - (first + i) * 256)
            if i >= 2:
                take(MTE3, MTE2, i % 2)
            pl.set_validshape(slot, [1, width])
            pl.load(slot, x, [0, (first + i) * 256])
            post(MTE2, MTE3, 0)
            take(MTE2, MTE3, 0)
            pl.store(out, slot, [0, (first + i) * 256])
            if i + 2 < count:
                post(MTE3, MTE2, i % 2)
"""

# Its shape is known at compile time, so no division of it is left for a run.
_STATIC = """
def make(rows):
    whole, tail = rows // 192, rows % 192

    @pl.jit()
    def copy(x: pl.Tensor[[rows, 8], pl.DT_FP32], out: pl.Tensor[[rows, 8], pl.DT_FP32]):
        tiles = pl.make_tile_group(type=pl.TileType(shape=[192, 8], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1, 2])
        with pl.section_vector():
            for i in pl.range(whole):
                tile = tiles.next()
                pl.load(tile, x, [i * 192, 0])
                pl.store(out, tile, [i * 192, 0])
            if tail > 0:
                last = tiles.next()
                pl.set_validshape(last, [tail, 8])
                pl.load(last, x, [whole * 192, 0])
                pl.store(out, last, [whole * 192, 0])

    return copy
"""


@dataclass(frozen=True)
class Subject:
    text: str
    #: Takes the names that the text defines, and then the arguments.
    case: Callable[..., None]
    choices: Mapping[str, Sequence[Any]]


def _numbers(*shape: int, dtype: type = np.float32) -> Any:
    """Small integers, so that sums are exact."""
    return np.random.default_rng(0).integers(1, 4, shape, np.int8).astype(dtype)


def _add(names: Names, rows: int, cols: int, blocks: int) -> None:
    x = _numbers(rows, cols)
    out = np.zeros_like(x)
    names["add"][None, blocks](x, x, out)
    assert (out == x + x).all()


def _matmul(names: Names, m: int, n: int, k: int) -> None:
    a, b, out = _numbers(m, k), _numbers(k, n), np.zeros((m, n), np.float32)
    names["matmul"][None, 4](a.astype(np.float16), b.astype(np.float16), out)
    assert (out == a @ b).all()


def _softmax(names: Names, rows: int, cols: int) -> None:
    x = _numbers(rows, cols)
    out = np.zeros_like(x)
    names["softmax"][None, 4](x, out)
    assert np.allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-5, atol=0)


def _layer_norm(names: Names, rows: int, cols: int) -> None:
    x, weight, bias = _numbers(rows, cols), _numbers(1, cols), _numbers(1, cols)
    out = np.zeros((rows, cols), np.float16)
    names["layer_norm"][None, 8](x.astype(np.float16), weight, bias, out)
    centred = x - x.mean(axis=1, keepdims=True)
    assert np.allclose(out, centred / np.sqrt(x.var(axis=1, keepdims=True) + 1e-5) * weight + bias, atol=0.02)


def _attention(names: Names, queries: int, keys: int, causal: bool) -> None:
    q, k, v = (np.random.default_rng(n).standard_normal((1, n, 128)).astype(np.float16) for n in (queries, keys, keys))
    out = np.zeros_like(q)
    names["flash_attention"][None, 2](q, k, v, out, causal)
    assert np.allclose(out, names["reference"](q, k, v, causal), atol=5e-3)


def _by_flags(names: Names, size: int, blocks: int) -> None:
    x = _numbers(1, size)
    out = np.zeros_like(x)
    names["copy"][None, blocks](x, out)
    assert (out == x).all()


def _flattened(names: Names, rows: int, cols: int) -> None:
    _by_flags(names, rows * cols, 4)


def _static(names: Names, rows: int) -> None:
    x = _numbers(rows, 8)
    out = np.zeros_like(x)
    names["make"](rows)[None, 1](x, out)
    assert (out == x).all()


def _example(name: str, case: Callable[..., None], **choices: Sequence[Any]) -> Subject:
    return Subject((ROOT / "examples" / f"{name}.py").read_text(), case, choices)


def _up_to(last: int) -> range:
    return range(1, last + 1)


SUBJECTS = {
    "add": _example("add", _add, rows=_up_to(2048), cols=_up_to(1024), blocks=[1, 2, 3, 4, 8]),
    "matmul": _example("matmul", _matmul, m=_up_to(768), n=_up_to(768), k=_up_to(768)),
    "softmax": _example("softmax", _softmax, rows=_up_to(256), cols=_up_to(4096)),
    "softmax_registers": _example("softmax_registers", _softmax, rows=_up_to(64), cols=_up_to(4096)),
    "layer_norm": _example("layer_norm", _layer_norm, rows=_up_to(1024), cols=_up_to(2048)),
    "flash_attention": _example(
        "flash_attention", _attention, queries=_up_to(512), keys=_up_to(512), causal=[False, True]
    ),
    "by_flags": Subject(_PRELUDE + _BY_FLAGS, _by_flags, {"size": _up_to(100_000), "blocks": _up_to(32)}),
    "flattened": Subject(_PRELUDE + _BY_FLAGS, _flattened, {"rows": _up_to(300), "cols": _up_to(300)}),
    "static": Subject(_PRELUDE + _STATIC, _static, {"rows": _up_to(8192)}),
}
