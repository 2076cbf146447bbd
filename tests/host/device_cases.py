"""Needs `pytest --tilepipe`; test_device.py runs it so."""

import copy
import io
import math
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import pypto
import pytest
import torch_npu  # Before torch, as some scripts do.

import tilepipe

torch = pytest.importorskip("torch")


def grid():
    return torch.arange(12.0).reshape(3, 4)


def test_transfers_copy_and_other_conversions_do_not():
    host = grid()
    device = host.to("npu")
    back = device.cpu()
    host.zero_()
    back.zero_()
    assert str(device.device) == "npu:0" and device.is_npu and type(back) is torch.Tensor
    assert torch.equal(device._tilepipe_host, grid())
    assert device.to("npu:0") is device
    assert torch.equal(device.to("cpu", torch.int8, non_blocking=True), grid().to(torch.int8))
    with pytest.raises(TypeError, match="cpu"):
        device.numpy()


@pytest.mark.parametrize(
    "make",
    [
        lambda d: torch.tensor([[1, 2], [3, 4]], device=d),
        lambda d: torch.tensor(list(grid().to(d)[1]), device=d),
        lambda d: torch.as_tensor(2.5, device=d),
        lambda d: torch.zeros(2, 3, dtype=torch.uint16, device=d),
        lambda d: torch.full((2,), 7.0, device=d),
        lambda d: torch.arange(1, 9, 3, device=d),
        lambda d: torch.eye(3, device=d),
        lambda d: torch.linspace(0, 1, 5, device=d),
        lambda d: torch.randn(40, device=d),
        lambda d: torch.randint(0, 9, (4,), device=d),
        lambda d: torch.normal(0.0, 1.0, (4,), device=d),
        lambda d: torch.randperm(5, device=d),
        lambda d: torch.hann_window(5, device=d),
        lambda d: torch.ones_like(grid(), device=d),
        lambda d: torch.rand(4, device=d, generator=torch.Generator(device=d).manual_seed(3)),
        lambda d: grid().to(d).softmax(-1) @ grid().to(d).T,
        lambda d: grid().to(d).to(torch.float8_e4m3fn).view(torch.uint8),
        lambda d: torch.cat(grid().to(d).split(2)[::-1]).topk(2).indices,
        lambda d: grid().to(d)[torch.tensor([2, 0])] * torch.tensor(2.0),
        lambda d: grid().to(d)[grid().to(d) > 5],
        lambda d: torch.nn.functional.layer_norm(grid().to(d), (4,)),
        lambda d: torch.nn.functional.conv1d(grid().to(d), torch.ones(2, 3, 2, device=d)),
        lambda d: torch.nn.functional.scaled_dot_product_attention(*[grid().to(d)[None] / 9] * 3),
    ],
)
def test_results_are_the_hosts(make):
    torch.manual_seed(1)
    expected = make("cpu")
    torch.manual_seed(1)
    result = make("npu")
    assert result.device == torch.device("npu:0")
    torch.testing.assert_close(result.cpu(), expected)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_views_share_bytes(mode):
    outside = grid().npu()
    with mode():
        inside = grid().npu()
        for base in (outside, inside):
            base.T[1:3, 0].fill_(-1)
            base.view(-1)[11] = 0
            base[torch.tensor([1])] = 9.0
            assert base[1].data_ptr() == base.data_ptr() + 16
    assert outside.tolist() == inside[:].tolist() == [[0, -1, -1, 3], [9] * 4, [8, 9, 10, 0]]


def test_in_place_and_out_keep_the_tensor_and_follow_its_shape():
    x, out = grid().npu(), torch.empty(0, device="npu")
    assert x.add_(1) is x and torch.mul(x, 2, out=out) is out
    assert out.shape == (3, 4) and torch.equal(out.cpu(), grid() * 2 + 2)
    assert x.t_().unsqueeze_(0) is x and x.shape == (1, 4, 3) and x.stride()[1:] == (1, 4)
    assert torch.arange(3.0, out=out.resize_(0)).tolist() == [0, 1, 2]
    x.data = out
    assert x.tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "mix",
    [
        lambda host, device: host + device,
        lambda host, device: torch.cat([device, host]),
        lambda host, device: torch.equal(device, host),
        lambda host, device: torch.neg(device, out=host),
        lambda host, device: host[device.long() % 3],
        lambda host, device: host.sum().add_(device.sum()),
        lambda host, device: device + host.to("npu:1"),
    ],
)
def test_operands_on_two_devices_are_refused(mix):
    with pytest.raises(RuntimeError, match="same device"):
        mix(grid(), grid().npu())


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.float8_e4m3fn])
def test_empty_tensors_are_poisoned(dtype):
    first = torch.empty(5, dtype=dtype, device="npu")
    for tensor in (first, torch.empty_like(first), first.new_empty(2), first.new_empty_strided((2,), (3,))):
        assert tensor.float().isnan().all()
    assert torch.empty(2, dtype=torch.int32, device="npu").tolist() == [-1, -1]


def test_copies_and_pickles_are_independent():
    original = grid().npu()
    file = io.BytesIO()
    torch.save(original, file)
    twins = [copy.deepcopy(original), pickle.loads(pickle.dumps(original)), torch.load(io.BytesIO(file.getvalue()))]
    original.zero_()
    assert all(twin.is_npu and torch.equal(twin.cpu(), grid()) for twin in twins)
    assert torch.load(io.BytesIO(file.getvalue()), map_location="cpu").is_cpu


def test_modules_move_and_train():
    host = torch.nn.Linear(4, 2)
    device = copy.deepcopy(host).to("npu")
    host(grid()).square().sum().backward()
    device(grid().npu()).square().sum().backward()
    torch.testing.assert_close(device.weight.grad.cpu(), host.weight.grad)
    assert torch.equal(device.cpu().weight, host.weight)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
@pytest.mark.parametrize("key", ["PrivateUse1", "CompositeExplicitAutograd", "CompositeImplicitAutograd"])
def test_a_custom_operator_receives_device_tensors(key, mode):
    name = f"{key}_{mode.__name__}"
    library = torch.library.Library("tilepipe_test", "FRAGMENT")
    library.define(f"{name}(Tensor x) -> str")
    library.impl(name, lambda x: x.device.type, key)
    with mode():
        assert getattr(torch.ops.tilepipe_test, name)(grid().npu()) == "npu"


def test_text():
    assert repr(torch.tensor([1, 2]).npu()) == "tensor([1, 2], device='npu:0')"
    assert f"{torch.tensor(0.5).npu():.2f}" == "0.50"


def test_threads_and_forked_children_have_the_device():
    def total():
        return torch.ones(3, device="npu").sum().item()

    with ThreadPoolExecutor() as pool:
        assert pool.submit(total).result() == 3
    context = multiprocessing.get_context("fork")
    result = context.Value("d")
    child = context.Process(target=lambda: setattr(result, "value", total()))
    child.start()
    child.join()
    assert result.value == 3


def test_device_selection_name_and_cores():
    with torch.npu.device("npu:2"):
        assert torch.ones(1, device="npu").device.index == 2
    assert torch.npu.current_device() == 0 and "Ascend950" in torch.npu.get_device_name()
    with tilepipe.options(chip="950-28"):
        assert torch.npu.get_device_properties(0).vector_core_num == 56
    assert isinstance(torch.default_generator, torch.Generator) and torch.Generator("npu").device.type == "npu"


def test_streams_events_and_limits():
    stream = torch.npu.Stream()
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    with torch.npu.stream(stream):
        assert torch.npu.current_stream() is stream
        start.record()
    assert torch.npu.current_stream() is torch.npu.default_stream()
    assert start.elapsed_time(stream.record_event(end)) >= 0
    torch.npu.set_stream_limit(stream, cube_num=4)
    assert torch.npu.get_stream_limit(stream) == {"cube_core_num": 4, "vector_core_num": 64}
    torch.npu.reset_stream_limit(stream)
    assert torch.npu.get_stream_limit(stream)["cube_core_num"] == 32
    with pytest.raises(ValueError, match="1 to 64"):
        torch.npu.set_stream_limit(stream, vector_num=65)


def test_quantisation_words():
    words = torch_npu.npu_trans_quant_param(torch.tensor([[2.0, -0.1]]).npu())
    assert words.tolist() == [[0x4000_4000_0000, 0x4000_BDCC_C000]]


def test_fractal_tensors_hold_fractal_bytes_and_show_logical_values():
    logical = torch.arange(32 * 32, dtype=torch.int16).reshape(32, 32)
    tensor = torch_npu.npu_format_cast(logical.npu(), 29)
    assert torch_npu.get_npu_format(tensor) == 29
    assert torch.equal(tensor._tilepipe_host.flatten()[512:], logical[:, 16:].flatten())
    assert tensor.add_(1) is tensor and torch.equal(tensor.cpu(), logical + 1)
    with pytest.raises(NotImplementedError, match="view"):
        tensor[0]


def test_hifloat8():
    def encode(numbers):
        return torch_npu.npu_dtype_cast(torch.as_tensor(numbers).npu(), torch_npu.hifloat8).tolist()

    numbers = [0, 1, -1, 1.0625, 2, 0.5, 2.0**15, 2.0**-22, 1e9, math.nan, -1e-20]
    assert encode(numbers) == [0, 0x08, 0x88, 0x09, 0x10, 0x18, 0x6E, 0x01, 0x6F, 0x80, 0]
    codes = torch.arange(256).to(torch.uint8).npu()
    assert encode(torch_npu.npu_dtype_cast(codes, torch.float32, torch_npu.hifloat8)) == list(range(256))


def test_pypto_stand_in():
    from pypto.error import PyptoError

    assert pypto.options(pass_options={"enable_slice": False})(grid) is grid
    assert issubclass(tilepipe.CompileError, PyptoError)
