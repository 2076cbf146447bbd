from pathlib import Path

import pytest

pytest.importorskip("torch")


@pytest.mark.parametrize("name", ["device_cases.py", "profiler_cases.py"])
def test_the_emulated_device_passes_its_cases(python, name):
    cases = Path(__file__).with_name(name)
    result = python("-m", "pytest", "-p", "tilepipe.pytest_plugin", "-p", "no:cacheprovider", "--tilepipe", cases)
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
