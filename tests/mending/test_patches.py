"""How `tilepipe fix` runs a script, and what it does to the files."""

import os
import signal
import subprocess
import sys
import time

import pytest

from kit.mending import DOUBLING, script
from tilepipe.fixing.patch import write_files
from tilepipe.fixing.text import Sources, Splice

RACY = script(DOUBLING)


def contents_of(path):
    return {each.relative_to(path): each.read_bytes() for each in path.rglob("*") if each.is_file()}


def fix_in_bytes(path, *arguments):
    return subprocess.run([sys.executable, "-m", "tilepipe", "fix", *arguments], cwd=path, capture_output=True)


# The kernel comes last, so that lines are added at the very end of its file.
LIBRARY = '''\
# -*- coding: gbk -*-
import pypto_pro.language as 语言


@语言.jit(auto_mutex=False)
def kernel(x: 语言.Tensor[[64, 64], 语言.DT_FP32], out: 语言.Tensor[[64, 64], 语言.DT_FP32]):
\t"""搬运。"""
\ttile = 语言.make_tile(语言.TileType(shape=[16, 64], dtype=语言.DT_FP32), addr=0)
\twith 语言.section_vector():
\t\tfor i in 语言.range(4):
\t\t\t语言.load_tile(tile, x, [i, 0])  # 读入
\t\t\t# 写出
\t\t\t语言.store_tile(out, tile, [i, 0])'''
USER = """
import sys
import numpy as np
from library.kernels import kernel

assert sys.argv[1:] == ["--write", "--", "x"]
print("noise")
x, out = np.ones((64, 64), np.float32), np.zeros((64, 64), np.float32)
kernel(x, out)
assert out.all()
"""


@pytest.mark.parametrize(("encoding", "end"), [("gbk", "\r\n"), ("utf-8-sig", "\n")])
def test_an_imported_file_keeps_its_encoding_line_ends_tabs_and_spelling(tmp_path, encoding, end):
    text = LIBRARY.replace("gbk", encoding.removesuffix("-sig")).replace("\n", end)
    (tmp_path / "library").mkdir()
    (kernels := tmp_path / "library" / "kernels.py").write_bytes(text.encode(encoding))
    (tmp_path / "user.py").write_text(USER)
    command = ["user.py", "--write", "--", "x"]
    before = contents_of(tmp_path)
    shown = fix_in_bytes(tmp_path, *command)
    assert shown.returncode == 0 and contents_of(tmp_path) == before, shown.stderr

    subprocess.run(["git", "apply", "-p0"], input=shown.stdout, cwd=tmp_path, check=True)
    patched = kernels.read_bytes()
    kernels.write_bytes(text.encode(encoding))
    assert fix_in_bytes(tmp_path, "--write", *command).returncode == 0 and kernels.read_bytes() == patched

    lines = patched.decode(encoding).split(end)
    added = [line for line in lines if line.startswith("\t\t\t语言.system.sync_") and "=语言.PipeType." in line]
    assert (
        len(added) == 4
        and end.join(line for line in lines if line not in added).encode(encoding)
        == before[kernels.relative_to(tmp_path)]
    )
    assert lines[lines.index("\t\t\t# 写出") + 1].startswith("\t\t\t语言.store_tile")


def test_a_link_stays_a_link_and_the_file_keeps_its_mode(folder):
    (real := folder.path / "real.py").write_text(RACY)
    real.chmod(0o750)
    (folder.path / "script.py").symlink_to(real)
    assert folder.fix("--write", "script.py").returncode == 0
    assert (folder.path / "script.py").is_symlink() and real.stat().st_mode & 0o777 == 0o750
    assert real.read_text() != RACY and len(list(folder.path.iterdir())) == 2


def test_statements_that_share_a_line_are_not_torn_apart(folder):
    body = DOUBLING.replace("tile = ring.next()\n        pl.load", "tile = ring.next(); pl.load")
    assert "if i >= 0: pl.add(tile, tile, tile)\n" in folder.mend(script(body.replace("pl.add", "if i >= 0: pl.add")))


def test_a_device_script_under_pytest(folder):
    pytest.importorskip("torch")
    test = RACY.partition("x = np.arange")[0] + (
        "def test_it():\n    import torch, torch_npu\n    x = torch.randn(96, 64).npu()\n"
        "    kernel[None, 1](x, out := torch.empty_like(x))\n    assert torch.equal(out, x + x)\n"
    )
    files = {"test_kernel.py": test, "suite.py": "import sys, pytest\nsys.exit(pytest.main(['test_kernel.py']))"}
    # This leaves pytest's cache of the file as it was.
    assert folder.python("-m", "tilepipe", "run", "suite.py", files=files).returncode == 1
    assert folder.fix("--write", "suite.py").returncode == 0
    assert folder.python("-m", "tilepipe", "run", "--strict", "suite.py").returncode == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_ends_the_script_and_changes_nothing(tmp_path, number, interruptible):
    # The second run, which has the patch, tells its process and then waits.
    waits = (
        "import os, time\nif os.path.exists('ran'):\n"
        "    open('pid', 'w').write(str(os.getpid()))\n    time.sleep(100)\nopen('ran', 'w')\n"
    )
    (tmp_path / "script.py").write_text(RACY + waits)
    command = [sys.executable, "-m", "tilepipe", "fix", "--write", "script.py"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not ((told := tmp_path / "pid").exists() and told.read_text()):
            time.sleep(0.05)
        process.send_signal(number)
        assert process.wait(60) == 130 and "no file has changed" in process.stderr.read()
    assert (tmp_path / "script.py").read_text() == RACY + waits
    with pytest.raises(ProcessLookupError):
        os.kill(int(told.read_text()), 0)


def two_changed_files(path):
    for name in "ab":
        (path / f"{name}.py").write_text("old = 1\n")
    return Sources().with_splices(Splice(str(path / f"{name}.py"), (1, 0), (), (1, 3), "new") for name in "ab")


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_a_failure_at_the_second_file_restores_the_first(tmp_path, monkeypatch, error):
    sources, replace = two_changed_files(tmp_path), os.replace
    before = contents_of(tmp_path)

    def failing(source, target):
        if target.endswith("b.py"):
            raise error
        replace(source, target)

    monkeypatch.setattr(os, "replace", failing)
    with pytest.raises(error):
        write_files(sources)
    assert contents_of(tmp_path) == before


def test_a_file_that_was_edited_meanwhile_is_not_overwritten(tmp_path):
    sources = two_changed_files(tmp_path)
    (tmp_path / "b.py").write_text("edited = 1\n")
    before = contents_of(tmp_path)
    with pytest.raises(OSError, match="b.py has changed"):
        write_files(sources)
    assert contents_of(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("pass", 0, "launches no kernel"),
        ("def f(:", 1, "SyntaxError"),
        ("import sys\nsys.exit(3)", 1, "fails with status 3"),
        ("import os\nos._exit(0)", 1, "ended early"),
        ("input()", 1, "EOFError"),
        (RACY.replace("pl.add(", "pl.addd("), 1, "error[undefined-name]"),
    ],
    ids=["no kernel", "syntax", "exit", "hard exit", "input", "compile error"],
)
def test_a_script_with_nothing_to_mend(folder, text, status, said):
    result = folder.fix("script.py", files={"script.py": text})
    assert (result.returncode, result.stdout) == (status, "") and said in result.stderr, result.stderr


def test_the_command_line(folder):
    assert "runs several times" in " ".join(folder.fix("--help").stdout.split())
    assert folder.fix("missing.py").returncode == folder.fix().returncode == 2
    unchecked = folder.python("-m", "tilepipe", "fix", "script.py", files={"script.py": RACY}, TILEPIPE_CHECK="off")
    assert "sync_src" in unchecked.stdout
