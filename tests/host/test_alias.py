import shutil
import venv

from tools import ROOT

REAL = {"site/pypto_pro/__init__.py": "", "site/pypto_pro/_errors.py": "REAL = True"}
WHICH = {"which.py": "import pypto_pro._errors\nprint(hasattr(pypto_pro._errors, 'REAL'))"}


def test_importing_tilepipe_and_its_plugin_loads_nothing_heavy(python):
    source = "import sys, tilepipe.pytest_plugin; print({'torch', 'numpy', 'rich', 'tilepipe._core'} & {*sys.modules})"
    assert python("-c", source).stdout == "set()\n"


def test_the_alias_yields_to_a_real_package_except_under_tilepipe_run(python):
    assert python("which.py", files=REAL | WHICH, path=["site"]).stdout == "True\n"
    assert python("-m", "tilepipe", "run", "which.py", path=["site"]).stdout == "False\n"
    assert python("which.py").stdout == "False\n"


def test_the_alias_serves_the_host_modules_and_no_stand_in(python):
    source = """
        import importlib.util, pytest, tilepipe
        import pypto_pro._errors
        from pypto_pro.runtime.opc.pypto_compile import generate_binary_headers
        from pypto_pro.runtime.platform import get_platform_info
        from pypto_pro.runtime.sanitizer_replay import SanitizerReplayError

        assert all(issubclass(getattr(pypto_pro._errors, name), Exception) for name in pypto_pro._errors.__all__)
        assert (get_platform_info().core_num, get_platform_info().vector_core_num) == (28, 56)
        assert SanitizerReplayError is tilepipe.KernelError
        with pytest.raises(pypto_pro._errors.NotSupported, match="no device binary"):
            generate_binary_headers()
        assert importlib.util.find_spec("pypto_pro.missing") is None
        assert importlib.util.find_spec("torch_npu") is None
    """
    result = python("script.py", files={"script.py": source}, TILEPIPE_CHIP="950-28")
    assert result.returncode == 0, result.stderr


def test_the_language_is_one_module_under_both_names(python):
    source = """
        import pypto_pro.language as pl
        import pytest, tilepipe.language
        from pypto_pro.language import Vf, distribute
        from pypto_pro.language.parser.diagnostics._exceptions import ParserSyntaxError
        from pypto_pro.runtime.tilingkey import TilingKeyField

        assert pl is tilepipe.language and pl.__spec__.name == "tilepipe.language"
        assert ParserSyntaxError is tilepipe.CompileError
        with pytest.raises(tilepipe.Error, match="distribute.create_window"):
            distribute.create_window(None)
    """
    result = python("script.py", files={"script.py": source})
    assert result.returncode == 0, result.stderr


def test_our_stubs_serve_a_type_checker_only_without_the_real_package(python, tmp_path):
    """In an environment that has the files which our wheel installs for types."""
    venv.create(tmp_path / "env")
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    for name in ("pypto_pro.py", "_tilepipe_stubs.py", "tilepipe_stubs.pth"):
        shutil.copy(ROOT / "python" / name, packages)
    shutil.copytree(ROOT / "python" / "editor_stubs", packages / "tilepipe" / "editor_stubs")
    files = {"s.py": "import pypto_pro.language as pl\nreveal_type(pl.ceildiv)"}
    check = ("-m", "mypy", "--python-executable", "env/bin/python", "--no-error-summary", "s.py")
    assert 'Revealed type is "def (' in python(*check, files=files).stdout
    real = {"__init__.py": "", "py.typed": "", "language/__init__.py": "ceildiv: bytes"}
    files = {f"{packages}/pypto_pro/{name}": text for name, text in real.items()}
    assert "bytes" in python(*check, files=files).stdout
