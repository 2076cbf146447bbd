from pathlib import Path

import pytest

pytest.importorskip("torch")


@pytest.mark.parametrize("name", ["device_cases.py training_cases.py", "profiler_cases.py"])
def test_the_emulated_device_passes_its_cases(python, name):
    cases = [Path(__file__).with_name(each) for each in name.split()]
    result = python("-m", "pytest", "-p", "tilepipe.pytest_plugin", "-p", "no:cacheprovider", "--tilepipe", *cases)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_device_and_stand_ins_appear_only_when_enabled(python):
    source = """
        import sys, torch, tilepipe
        assert not hasattr(torch, "npu") and "torch_npu" not in sys.modules
        tilepipe.enable_npu()
        tilepipe.enable_npu()
        import torch_npu
        print(torch.ones(2).npu().device, torch_npu.npu is torch.npu)
    """
    result = python("script.py", files={"script.py": source})
    assert (result.stdout, result.returncode) == ("npu:0 True\n", 0), result.stderr


def test_code_for_cuda_is_sent_to_the_device(python):
    source = """
        import torch, torch_npu
        from torch_npu.contrib import transfer_to_npu

        host = torch.ones(2, 2)
        torch.cuda.set_device("cuda:0")
        made = [
            torch.zeros(2, device="cuda"), torch.tensor([1], device=torch.device("cuda:0")), host.cuda(), host.cuda(0),
            host.to("cuda"), host.new_ones(1, device="cuda:0"), torch.nn.Linear(2, 2).cuda().weight,
            torch.nn.Linear(2, 2).to("cuda").weight, torch.nn.Linear(2, 2, device="cuda").weight,
            torch.rand(2, device="cuda", generator=torch.Generator("cuda")),
        ]
        assert {str(each.device) for each in made} == {"npu:0"} and made[0].is_cuda and not host.is_cuda
        assert torch.cuda.is_available() and torch.cuda.current_stream() is torch.npu.current_stream()
        with torch.autocast("cuda"):
            assert (host.cuda() @ host.cuda()).dtype == torch.float16
        model = torch.nn.Linear(2, 1).cuda()
        model(host.cuda()).sum().backward()
        torch.optim.Adam(model.parameters()).step()
        torch.manual_seed(0)
        torch.cuda.synchronize()
        assert torch.zeros(1).is_cpu
    """
    result = python("-m", "tilepipe", "run", "script.py", files={"script.py": source})
    assert result.returncode == 0, result.stderr


def test_a_torch_that_is_too_old_keeps_its_cpu_tensors(python):
    source = """
        import pytest, torch, tilepipe
        from tilepipe.npu.activation import enable_with_torch

        torch.__version__ = "2.1.0"
        enable_with_torch()
        assert torch.ones(2).sum() == 2 and not hasattr(torch, "npu")
        for use_device in (lambda: __import__("torch_npu"), tilepipe.enable_npu):
            with pytest.raises(tilepipe.Error, match="needs torch 2.6 or later, but this is torch 2.1.0"):
                use_device()
    """
    result = python("script.py", files={"script.py": source})
    assert result.returncode == 0 and result.stderr.count("only CPU tensors work") == 1, result.stderr


def test_without_the_hook_and_without_a_compiler_cpu_tensors_work(python, tmp_path):
    source = """
        import pytest, torch, tilepipe

        vars(torch.utils.backend_registration).pop("_setup_privateuseone_for_python_backend", None)
        with pytest.raises(tilepipe.Error, match="needs a C.. compiler once, and `no-such-compiler` failed"):
            tilepipe.enable_npu()
        x = torch.ones(2, requires_grad=True)
        (x * x).sum().backward()
        assert x.grad.tolist() == [2, 2]
    """
    result = python("script.py", files={"script.py": source}, CXX="no-such-compiler", XDG_CACHE_HOME=str(tmp_path))
    assert result.returncode == 0, result.stderr


# It takes the slot as the real package does, through the entry point that torch loads when it is imported.
REAL_TORCH_NPU = {
    "site/torch_npu/__init__.py": "import torch\ntorch.utils.rename_privateuse1_backend('npu')\ndef load(): pass",
    "site/torch_npu-1.dist-info/METADATA": "Name: torch_npu\nVersion: 1",
    "site/torch_npu-1.dist-info/entry_points.txt": "[torch.backends]\ntorch_npu = torch_npu:load",
    "test_it.py": "import torch\ndef test_it(): assert 'Tilepipe' in torch.npu.get_device_name()",
}


def test_a_plugin_may_import_torch_first_beside_a_real_torch_npu(python):
    files = REAL_TORCH_NPU | {"site/other.py": "import torch"}
    result = python(
        "-m", "pytest", "-p", "other", "-p", "tilepipe.pytest_plugin", "--tilepipe", files=files, path=["site"]
    )
    assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout + result.stderr


def test_a_plugin_that_imports_the_real_torch_npu_gets_advice_that_works(python):
    files = REAL_TORCH_NPU | {"site/other.py": "import torch_npu"}
    command = ("-m", "pytest", "-p", "other", "-p", "tilepipe.pytest_plugin", "--tilepipe")
    result = python(*command, files=files, path=["site"], TORCH_DEVICE_BACKEND_AUTOLOAD="0")
    assert result.returncode == 4 and "`tilepipe run -m pytest --tilepipe`" in result.stderr
    result = python("-m", "tilepipe", "run", *command, path=["site"])
    assert result.returncode == 0 and "1 passed" in result.stdout, result.stdout + result.stderr
