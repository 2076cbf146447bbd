"""A torch tensor can have a shape and no bytes. No launch may touch it."""

import dataclasses

import pypto_pro.language as pl
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import tilepipe


class Wrapper(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        raise NotImplementedError(func)


def with_storage_of(size, shape, offset=0):
    tensor = torch.ones(offset + torch.Size(shape).numel())[offset:].view(shape)
    tensor.untyped_storage().resize_(size)
    return tensor


def fake(shape):
    with FakeTensorMode():
        return torch.ones(shape)


MAKERS = {
    "freed": lambda shape: with_storage_of(0, shape),
    "freed, with an offset": lambda shape: with_storage_of(0, shape, offset=1024),
    "shrunk": lambda shape: with_storage_of(2, shape),
    "fake": fake,
    "wrapper": lambda shape: Wrapper(torch.ones(shape)),
    "zero": lambda shape: torch._efficientzerotensor(shape),
    "functional": lambda shape: torch._to_functional_tensor(torch.ones(shape)),
    "meta": lambda shape: torch.ones(shape, device="meta"),
}


@dataclasses.dataclass
class Tiling:
    scales: "float[2]"


@pl.jit()
def kernel(x: pl.Tensor[[64], pl.DT_FP32], pointer: pl.Ptr[pl.DT_FP32], scale: pl.DT_FP32, tiling: Tiling):
    x[63] = pl.make_tensor(pointer, [64], [1])[63] * scale * tiling.scales[1]


def arguments():
    return {
        "x": torch.zeros(64),
        "pointer": torch.ones(64),
        "scale": torch.tensor(2.0),
        "tiling": Tiling(torch.ones(2)),
    }


@pytest.mark.parametrize("name", ["x", "pointer", "scale", "tiling"])
@pytest.mark.parametrize("kind", MAKERS)
def test_the_launch_names_the_parameter(kind, name):
    empty = MAKERS[kind]({"scale": (), "tiling": (2,)}.get(name, (64,)))
    with pytest.raises(tilepipe.LaunchError, match=f"`{name}"):
        kernel(**arguments() | {name: Tiling(empty) if name == "tiling" else empty})


def test_a_tensor_under_vmap_is_refused():
    with pytest.raises(tilepipe.LaunchError, match="`x`"):
        torch.vmap(lambda x: kernel(**arguments() | {"x": x}))(torch.zeros(2, 64))


def test_parameters_and_views_at_an_offset_have_memory():
    given = arguments() | {"x": torch.zeros(100)[36:], "pointer": torch.nn.Parameter(torch.ones(64))}
    kernel(**given)
    assert given["x"][63] == 2
