import errno
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from child_process import run_script
from small_loops import scatter

from parallelgpu.backend import cached_code, code_cache

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions and signals")


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PARALLELGPU_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def files(home):
    return sorted(path for path in home.rglob("*") if path.is_file())


def ask(key, code):
    return cached_code([key], lambda: code)


LOOPS = """
    from parallelgpu.backend.code_cache import builds
    from parallelgpu.runtime import engine
    import math, os
    engine.SLOW_BINDING = engine.SLOW_CALL = math.inf  # or on a busy machine only one process may build a shortcut
    helper = eval(os.environ["HELPER"])
    x, out, counts, rows = np.arange(100.0), np.zeros((100, 4)), np.zeros(7, int), [[1, 2], [3], []] * 5

    def body(i, j):
        out[i, j] = helper(x[i]) + sum(rows[i % 15]) + min(math.sqrt(j), j // 2)
        counts[int(x[i]) % 7] += 1

    for _ in range(20):
        gpu.parallel_for((100, 4), body)
    print(builds.count, out[3, 0], gpu.sum(100, lambda i: x[i]))
    print(builds.count)
"""


def test_a_second_process_builds_only_what_has_changed(backend, home):
    def run(helper, seed):
        *_, value, total, built = run_script(backend, LOOPS, HELPER=helper, PYTHONHASHSEED=seed).split()
        return float(value), float(total), int(built)

    assert run("lambda x: x * 2", 1)[2] >= 2
    assert run("lambda x: x * 2", 2) == (9, 4950, 0)
    assert run("lambda x: x * 3", 3) == (12, 4950, 1)


def test_code_is_not_shared_between_processors(home):
    jit, target = pytest.importorskip("parallelgpu_cpu.jit"), pytest.importorskip("parallelgpu_cpu.target")
    text = "define <8 x float> @f(<8 x float> %x) {\n%y = fadd <8 x float> %x, %x\nret <8 x float> %y\n}"
    codes = {jit.Compiler(target.TARGETS[name]).machine_code(jit.Module(text)) for name in ("avx2", "sse4", "neon")}
    assert len(codes) == len(files(home)) == 3


def test_code_is_not_shared_between_versions_of_a_compiler(gpu, open_gpu, home, monkeypatch):
    def builds():
        before = code_cache.builds.count
        assert scatter(open_gpu(), np.arange(2), 2) == [0, 2]
        return code_cache.builds.count - before

    assert builds() and not builds()
    if gpu.backend == "cpu":
        monkeypatch.setattr("llvmlite.__version__", "99")
        monkeypatch.setattr("parallelgpu_cpu.jit.compiler", sys.modules["parallelgpu_cpu.jit"].Compiler)
    elif gpu.backend == "cuda":
        _, major, _ = sys.modules["cuda.bindings.nvrtc"].nvrtcVersion()
        monkeypatch.setattr("cuda.bindings.nvrtc.nvrtcVersion", lambda: (0, major, 99))
    else:
        monkeypatch.setattr("pyopencl.Device.driver_version", "99")
    assert builds()


def test_each_part_of_the_key_counts(home):
    keys = [["ab", "c"], ["a", "bc"], ["abc"], ["ab', 'c"], ["\ud800"]]
    for _ in range(2):
        assert [cached_code(key, lambda: b"%d" % n) for n, key in enumerate(keys)] == [b"0", b"1", b"2", b"3", b"4"]
    assert cached_code(keys[0], pytest.fail) == b"0"


@pytest.mark.parametrize("damage", [lambda b: b"", lambda b: b[:-1], lambda b: b[:-1] + b"?", lambda b: bytes(len(b))])
def test_a_damaged_entry_is_built_again(home, damage):
    ask("key", b"old code")
    [entry] = files(home)
    entry.write_bytes(damage(entry.read_bytes()))
    assert ask("key", b"new code") == ask("key", b"unwanted") == b"new code"


def test_an_entry_under_another_name_is_not_served(home):
    ask("a", b"for a"), ask("b", b"for b")
    first, second = files(home)
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0]), first.write_bytes(contents[1])
    assert (ask("a", b"for a"), ask("b", b"for b")) == (b"for a", b"for b")


@posix
def test_it_is_private(home, monkeypatch, caplog):
    previous = os.umask(0)
    try:
        ask("key", b"old")
    finally:
        os.umask(previous)
    assert not any(path.stat().st_mode & 0o077 for path in [home, *home.rglob("*")])
    [entry] = files(home)
    entry.chmod(0o666)
    assert ask("key", b"second") == b"second"
    entry.parent.chmod(0o777)
    assert ask("key", b"third") == b"third"
    assert "not private" in caplog.text
    entry.parent.chmod(0o700)
    assert ask("key", b"unwanted") == b"second"
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    assert ask("key", b"fourth") == b"fourth"


def test_it_is_bounded_and_keeps_what_is_used(home, monkeypatch):
    monkeypatch.setattr(code_cache, "MAX_BYTES", 16 * 40_000)
    ask("favourite", b"kept")
    for number in range(300):
        for path in files(home):  # a file's clock is coarse
            os.utime(path, (0, path.stat().st_mtime - 1))
        assert ask("favourite", b"lost") == b"kept"
        ask(str(number), bytes(9000))
    assert len(ask("huge", bytes(10**6))) == 10**6
    assert 300_000 < sum(path.stat().st_size for path in files(home)) <= code_cache.MAX_BYTES


def test_racing_writers_and_readers_get_whole_code(home, monkeypatch):
    monkeypatch.setattr(code_cache, "MAX_BYTES", 16 * 250_000)

    def work(turn):
        code = bytes([turn // 4 % 60]) * 100_000
        return ask(str(code[0]), code) == code

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(800)))
    assert all(len(path.name) == 64 for path in files(home))


@posix
def test_a_writer_that_is_killed_leaves_no_entry(home):
    script = """
import resource, signal
from parallelgpu.backend import cached_code
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
cached_code(["key"], lambda: bytes(10000))
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGXFSZ
    [draft] = files(home)
    assert (draft.stat().st_size, draft.name[:3]) == (5000, "tmp")
    assert ask("key", b"new") == ask("key", b"unwanted") == b"new"


@pytest.mark.parametrize(("module", "name"), [(tempfile, "mkstemp"), (os, "replace"), (os, "utime"), (os, "mkdir")])
@pytest.mark.parametrize("problem", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_costs_only_the_build(home, monkeypatch, module, name, problem):
    def refuse(*args, **keywords):
        raise OSError(problem, os.strerror(problem))

    ask("old", b"old")
    monkeypatch.setattr(module, name, refuse)
    assert (ask("old", b"unwanted"), ask("new", b"new")) == (b"old", b"new")
    assert all(len(path.name) == 64 for path in files(home))


def test_it_can_be_off_or_have_no_home(home, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    home.write_text("a file in the way")
    for setting in (str(home), "off", "OFF"):
        monkeypatch.setenv("PARALLELGPU_CACHE", setting)
        assert (ask("key", b"1"), ask("key", b"2")) == (b"1", b"2")
    assert list(tmp_path.iterdir()) == [home]
