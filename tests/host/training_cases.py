"""Kernels inside autograd, and mixed precision. Needs `pytest --tilepipe`; test_device.py runs it so."""

import dataclasses
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pypto_pro.language as pl
import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch._subclasses.fake_tensor import FakeTensorMode

import tilepipe
from tilepipe.npu import amp

pytestmark = pytest.mark.usefixtures("judge_portability")


@pytest.fixture
def judge_portability(monkeypatch):
    monkeypatch.delenv("TILEPIPE_IGNORE", raising=False)


@pl.jit(auto_mutex=True)
def twice(x: pl.Tensor[[8, 64], pl.DT_FP32], out: pl.Tensor[[8, 64], pl.DT_FP32]):
    tiles = pl.make_tile_group(type=pl.TileType(shape=[8, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0])
    with pl.section_vector():
        tile = tiles.next()
        pl.load(tile, x, [0, 0])
        pl.add(tile, tile, tile)
        pl.store(out, tile, [0, 0])


class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        twice[None, 1](x.detach(), out := torch.empty_like(x))
        return out

    @staticmethod
    def backward(ctx, grad):
        Twice.seen = threading.current_thread(), torch.npu.current_stream(), torch.npu.get_device_properties()
        twice[None, 1](grad.contiguous(), out := torch.empty_like(grad))
        return out


@pytest.mark.parametrize("through", ["backward", "grad"])
@pytest.mark.parametrize("on_a_thread", [False, True])
def test_a_backward_pass_has_its_callers_options_recording_and_stream(through, on_a_thread):
    def train():
        x, stream = torch.ones(8, 64, device="npu", requires_grad=True), torch.npu.Stream()
        with tilepipe.record() as run, tilepipe.options(chip="950-28"), torch.npu.stream(stream):
            loss = Twice.apply(x).sum()
            (grad,) = torch.autograd.grad(loss, x) if through == "grad" else (loss.backward() or x.grad,)
        assert len(run.launches) == 2 and (grad == 2).all()
        assert Twice.seen[:2] == (threading.current_thread(), stream) and Twice.seen[2].cube_core_num == 28

    with ThreadPoolExecutor() as pool:
        pool.submit(train).result() if on_a_thread else train()


@pytest.mark.parametrize("host", [torch.ones(8, 64), np.ones((8, 64), np.float32)], ids=["torch", "numpy"])
def test_a_host_array_beside_a_device_tensor_is_not_portable_and_still_computed(host):
    out = torch.empty(8, 64, device="npu")
    with pytest.warns(tilepipe.KernelWarning, match="`x` lies in the host's memory") as caught:
        twice[None, 1](host, out)
    assert [each.message.finding.code for each in caught] == ["not-portable"] and (out == 2).all()


@dataclasses.dataclass
class Sizes:
    rows: int


@pl.jit()
def sized(out: pl.Tensor[[1], pl.DT_INT64], unused: pl.Ptr[pl.DT_UINT8], sizes: Sizes):
    with pl.section_vector():
        out[0] = sizes.rows


@pytest.mark.parametrize("device", ["cpu", "npu"])
@pytest.mark.parametrize("unused", [None, torch.empty(0)])
def test_what_the_chip_never_reads_from_the_host_is_portable(device, unused):
    out = torch.zeros(1, dtype=torch.int64, device=device)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        sized[None, 1](out, unused, Sizes(3))
    assert out.item() == 3


MIXED = {
    "matmul": lambda wide, low: wide @ wide,
    "linear": lambda wide, low: F.linear(wide, low, wide.select(0, 0)),
    "einsum": lambda wide, low: torch.einsum("ij,jk", wide, low),
    "conv": lambda wide, low: F.conv1d(wide.unsqueeze(0), wide.unsqueeze(2)),
    "softmax": lambda wide, low: low.softmax(-1),
    "softmax as told": lambda wide, low: low.softmax(-1, dtype=low.dtype),
    "sum": lambda wide, low: low.sum(0),
    "sum of integers": lambda wide, low: low.int().sum(),
    "norm": lambda wide, low: low.norm(),
    "layer_norm": lambda wide, low: F.layer_norm(low, (4,)),
    "power": lambda wide, low: low**2,
    "loss": lambda wide, low: F.mse_loss(low, wide),
    "widest": lambda wide, low: torch.addcmul(low, low, wide),
    "widest is low": lambda wide, low: torch.dot(low.view(16), low.view(16)),
    "untouched": lambda wide, low: low.relu() + low,
    "double": lambda wide, low: wide.double() @ wide.double(),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", MIXED)
def test_autocast_gives_the_dtypes_that_torch_gives_on_cuda(name, dtype):
    with torch.autocast("npu", dtype=dtype):
        on_device = torch.ones(4, 4, device="npu")
        assert MIXED[name](on_device, on_device.to(dtype)).dtype == cuda_dtype(MIXED[name], dtype)


def cuda_dtype(function, dtype):
    """Torch casts fake tensors as it does real ones, so this needs no GPU."""
    torch.set_autocast_enabled("cuda", True)
    torch.set_autocast_dtype("cuda", dtype)
    try:
        with FakeTensorMode():
            wide = torch.empty(4, 4, device="cuda")
            return function(wide, wide.to(dtype)).dtype
    finally:
        torch.set_autocast_enabled("cuda", False)


def test_each_operator_that_torch_casts_on_cuda_has_a_precision():
    names = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA")
    cast = {name.removeprefix("aten::").partition(".")[0] for name in names if name.startswith("aten::")}
    # CUDA refuses the first under autocast, and the others are cuDNN's.
    left = cast - {*amp._LOW_PRECISION, *amp._FP32, *amp._WIDEST, "binary_cross_entropy"}
    assert {name for name in left if "cudnn" not in name} == set()


def test_autocast_rounds_the_operands_and_leaves_the_host_alone():
    host = torch.full((2, 2), 1 + 2**-10)
    weight = host.npu().requires_grad_()
    with torch.npu.amp.autocast(dtype=torch.bfloat16):
        product = weight @ weight
        assert (host @ host).dtype == torch.float32
        with torch.autocast("npu", enabled=False):
            assert (weight @ weight).dtype == torch.float32
    assert product.tolist() == [[2, 2], [2, 2]] and (weight @ weight).dtype == torch.float32
    product.sum().backward()
    assert weight.grad.dtype == torch.float32 and weight.grad.tolist() == [[4, 4], [4, 4]]


def test_a_scaler_steps_by_the_unscaled_gradient_and_skips_an_overflow():
    weight = torch.ones(2, device="npu", requires_grad=True)
    scaler, optimizer = torch_npu.npu.amp.GradScaler(init_scale=8.0), torch.optim.SGD([weight], lr=0.25)
    for factor in (2, float("inf")):
        optimizer.zero_grad()
        scaler.scale((weight * factor).sum()).backward()
        scaler.step(optimizer)
        scaler.update()
    assert weight.tolist() == [0.5, 0.5] and scaler.get_scale() == 4


def test_version_and_compile_mode():
    assert torch.__version__.startswith(torch_npu.__version__)
    for jit_compile in (True, False):
        torch.npu.set_compile_mode(jit_compile=jit_compile)
        assert torch.npu.is_jit_compile_false() is not jit_compile
