import os
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from study import compiled

IMPORTS = [
    "from study.inner.callee import VALUE",
    "from study.inner import callee",
    "from study.inner import (\n    callee as other,\n)",
    "import study.inner.callee",
    "import study.inner.callee as other",
    "from study.inner import VALUE",
    "from study import between",
    "try:\n    pass\nexcept ImportError:\n    from study.inner import callee",
]


def write_package(root, caller, value):
    package = root / "study"
    (package / "inner").mkdir(parents=True, exist_ok=True)
    shutil.copy(compiled.__file__, package)
    sources = {
        "__init__": "",
        "caller": caller,
        "between": "import study.caller\nfrom study.inner import callee",
        "unrelated": f"VALUE = {value}",
        "inner/__init__": "from study.inner.callee import VALUE",
        "inner/callee": f"VALUE = {value}",
    }
    for name, source in sources.items():
        (package / f"{name}.py").write_text(source)
    return package / "caller.py"


@pytest.mark.parametrize("statement", [*IMPORTS, "import math"])
def test_the_cache_key_follows_every_form_of_import_and_no_path(statement, tmp_path, monkeypatch):
    keys = []
    for folder, value in [("first", 1), ("copy", 1), ("edited", 2)]:
        monkeypatch.setattr(compiled, "_ROOT", tmp_path / folder)
        keys.append(compiled._fingerprint(write_package(tmp_path / folder, statement, value)))
    assert keys[0] == keys[1]
    assert (keys[0] != keys[2]) == (statement in IMPORTS)


def test_a_kernel_is_loaded_from_the_cache_until_a_module_that_it_imports_changes(tmp_path):
    caller = """
from study.compiled import compiled, subroutine
from study.inner import callee

@subroutine
def read():
    return callee.VALUE

@compiled
def kernel():
    return read()

print(read(), kernel(), len(kernel.stats.cache_hits))
"""
    printed = []
    for folder, value in [("first", 1), ("copy", 1), ("first", 22)]:
        write_package(tmp_path / folder, caller, value)
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ""}
        command = [sys.executable, "-m", "study.caller"]
        printed.append(subprocess.check_output(command, cwd=tmp_path / folder, env=environment, text=True))
    assert printed == ["1 1 0\n", "1 1 1\n", "22 22 0\n"]


def test_the_users_own_kernels_keep_numbas_cache():
    def nothing():
        pass

    ours, theirs = compiled.compiled(nothing), numba.njit(nothing, cache=True)
    assert Path(ours.stats.cache_path).parent == Path(compiled.cache_folder())
    assert Path(theirs.stats.cache_path).name != Path(ours.stats.cache_path).name


def test_a_cached_kernel_runs_without_setting_up_the_compiler():
    program = """
import sys, numpy as np
from study.prediction.plus.listwise import log_softmax
logs = log_softmax(np.zeros(4), np.array([0, 4]))
print(np.exp(logs).round(9).tolist(), "numba.np.arraymath" in sys.modules)
"""
    _, again = (subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2))
    assert again == "[0.25, 0.25, 0.25, 0.25] False\n"


def test_processes_that_start_together_compile_a_kernel_once_and_keep_each_others_signatures(tmp_path):
    caller = """
import sys, time
from study.compiled import compiled

@compiled
def kernel(value):
    return 7

print(flush=True)
own = eval(sys.stdin.read())
print(kernel(0), len(kernel.stats.cache_misses))

# A pause between reading the index and writing it lets the other process read it too.
save = kernel._cache._cache_file._save_index
kernel._cache._cache_file._save_index = lambda entries: (time.sleep(1), save(entries))
kernel(own)
"""
    write_package(tmp_path, caller, 1)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ""}
    options = {"cwd": tmp_path, "env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-m", "study.caller"], **options) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process, own in zip(processes, (b"0.5", b"True"), strict=True):
        process.stdin.write(own)
        process.stdin.close()
    assert sorted(process.stdout.read() for process in processes) == [b"7 0\n", b"7 1\n"]
    assert [process.wait() for process in processes] == [0, 0]
    assert len(list(tmp_path.glob("cache/*/*kernel*.nbc"))) == 3
