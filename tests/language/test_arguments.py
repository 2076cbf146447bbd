"""Arguments as people pass them."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pypto_pro.language as pl
import pytest

import tilepipe
from kit import grades_of

Matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_FP32]


@pl.jit
def scale(x: Matrix, out: Matrix, factor: pl.DT_FP32 = 2.0, *, plus: pl.DT_INT8 = 0):
    for i in pl.range(x.shape[0]):
        for j in pl.range(x.shape[1]):
            out[i, j] = x[i, j] * factor + plus


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.float32).reshape(shape)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_defaults_and_keywords():
    x, out = numbers(2, 3), numbers(2, 3)
    scale(x, out)
    assert (out == 2 * x).all()
    scale[None, 1](out=out, plus=-1, x=x)
    assert (out == 2 * x - 1).all()


def test_a_view_at_an_offset_is_written_in_place():
    whole = numbers(6, 3)
    scale(whole[1:3], whole[3:5])
    assert (whole == np.concatenate([numbers(3, 3), 2 * numbers(6, 3)[1:3], numbers(6, 3)[5:]])).all()


def test_an_array_that_is_not_aligned():
    x = np.frombuffer(b"\0" + numbers(2, 3).tobytes(), np.float32, offset=1).reshape(2, 3)
    scale(x, out := numbers(2, 3))
    assert (out == 2 * x).all()


def test_one_array_as_input_and_output():
    x = numbers(2, 3)
    scale(x, x)
    assert (x == 2 * numbers(2, 3)).all()


@pytest.mark.parametrize("empty", [numbers(0, 3), numbers(3, 0), None])
def test_an_empty_or_absent_tensor_is_fine_until_it_is_touched(empty):
    assert grades_of(scale, empty, empty) == []
    assert grades_of(scale, numbers(1, 1), empty) == [("error", "out-of-bounds")]


def test_a_transposed_view_fits_layout_dn(capsys):
    @pl.jit
    def kernel(x: pl.Tensor[[3, 2], pl.DT_FP32, pl.DN]):
        pl.dump_data(x, logical_order=True)

    kernel(numbers(2, 3).T)
    assert capsys.readouterr().out.splitlines()[1:] == ["0 3", "1 4", "2 5"]


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (numbers(2, 6)[:, ::2], "not contiguous"),
        (numbers(2, 6)[:, :3], "not contiguous"),
        (numbers(3, 2).T, "not contiguous"),
        (numbers(2, 3)[::-1], "not contiguous"),
        (np.broadcast_to(numbers(3), (2, 3)), "not contiguous"),
        (np.frombuffer(bytes(24), np.float32).reshape(2, 3), "read-only"),
        (np.zeros((2, 3)), "float32, not float64"),
        (np.zeros((2, 3), ">f4"), "not >f4"),
        (np.zeros((2, 3), object), "Python objects"),
        (numbers(6), r"shape \[DYNAMIC, DYNAMIC\], not \[6\]"),
        ([[0.0] * 3] * 2, "not list"),
    ],
)
def test_an_unfit_array_is_refused_with_its_cause(out, words):
    with pytest.raises(tilepipe.LaunchError, match=f"`out` .*{words}") as caught:
        scale(numbers(2, 3), out)
    assert caught.value.findings[0].locations[0].file == __file__


@pytest.mark.parametrize("factor", [3, np.float64(3), np.float16(3), ml_dtypes.bfloat16(3), np.int8(3), np.array(3.0)])
def test_numpy_scalars(factor):
    scale[None, np.int64(1)](numbers(1, 2), out := numbers(1, 2), factor, plus=np.uint64(1))
    assert out.tolist() == [[1, 4]]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"plus": 1.0}, "must be an integer"),
        ({"plus": 256}, "cannot hold 256"),
        ({"plus": None}, "not NoneType"),
        ({"factor": "2"}, "must be a float"),
        ({"factor": 1j}, "must be a float"),
        ({"factor": numbers(2)}, "must be a float"),
        ({"other": 1}, "do not fit"),
    ],
)
def test_an_unfit_scalar_is_refused(options, words):
    with pytest.raises(tilepipe.LaunchError, match=words):
        scale(None, None, **options)


def test_a_keyword_only_parameter_is_not_taken_by_position():
    with pytest.raises(tilepipe.LaunchError, match="do not fit"):
        scale(None, None, 2.0, 1)


@pytest.mark.parametrize("settings", [0, -1, 1.0, True, "2", 65536, (None, None), (), (None, 1, {"A": 1})])
def test_unfit_brackets_are_refused(settings):
    with pytest.raises(tilepipe.LaunchError):
        scale[settings]


def test_tensors_that_require_grad_and_tensors_as_scalars(torch):
    x = torch.nn.Parameter(torch.arange(12.0).reshape(4, 3))
    out = torch.zeros(2, 3, requires_grad=True)
    scale(x[1:3], out, torch.tensor(3.0, requires_grad=True))
    assert torch.equal(out, 3 * x[1:3])


def test_an_unfit_torch_tensor_is_refused_with_its_cause(torch):
    @pl.jit
    def takes_bytes(x: pl.Ptr[pl.DT_FP32]):
        pass

    complex_number = torch.ones(1, 1, dtype=torch.complex64)
    for tensor, words in [
        (complex_number.conj(), "conjugates"),
        (complex_number.conj().imag, "negates"),
        (torch.ones(2, 2).to_sparse(), "dense"),
        (torch.ones(2, 2, device="meta"), "on meta"),
    ]:
        with pytest.raises(tilepipe.LaunchError, match=words):
            takes_bytes(tensor)


STREAM_SCRIPT = """
import pytest, torch, tilepipe
import pypto_pro.language as pl

@pl.jit
def mixed():
    with pl.section_cube(): pass
    with pl.section_vector(): pass

tilepipe.enable_npu()
stream = torch.npu.Stream()
torch.npu.set_stream_limit(stream, cube_num=8, vector_num=6)
mixed[stream, 3]()
mixed[None, 40]()
with pytest.raises(RuntimeError, match="8 vector cores, but the stream has 6"):
    mixed[stream, 4]()
"""


def test_a_launch_past_the_limit_of_its_stream_is_refused(torch, tmp_path):
    # The emulated device cannot be turned off again.
    (script := tmp_path / "script.py").write_text(STREAM_SCRIPT)
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
