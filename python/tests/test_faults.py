"""Faults of the system, met by the wheel's command and by the library."""

import contextlib
import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import halfstep
from halfstep.graph import Engine, Graph

COMMAND = [sys.executable, "-m", "halfstep"]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", regular(200))
    (tmp_path / "clicks.csv").write_text("y,ad\n" + "0,a\n1,b\n0,c\n" * 100)
    halfstep.train("clicks.csv", "model", epochs=1)
    (tmp_path / "old.csv").write_text("old")


def regular(n):
    return np.random.default_rng(n).random((n, n)) + n * np.eye(n)


def run(line, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.run(COMMAND + line.split(), text=True, timeout=120, **options)


def assert_nothing_changed():
    assert sorted(os.listdir()) == ["a.npy", "clicks.csv", "model", "old.csv"]
    with open("old.csv") as file:
        assert file.read() == "old"


@pytest.mark.parametrize(
    "line",
    [
        "solve a.npy -o old.csv",
        "train clicks.csv -o old.csv",
        "predict model clicks.csv -o old.csv",
    ],
)
def test_a_full_disk_keeps_the_earlier_file(line):
    done = run(line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)))
    assert done.returncode == 1 and "File too large" in done.stderr, done.stderr
    assert_nothing_changed()


def test_a_full_disk_keeps_the_earlier_executable(tmp_path):
    assert run("demo --panels 2 --compile-only --save-exe old.exe").returncode == 0
    before = (tmp_path / "old.exe").read_bytes()
    done = run(
        "solve a.npy --save-exe old.exe",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500, 500)),
    )
    assert done.returncode == 1 and "File too large" in done.stderr, done.stderr
    assert (tmp_path / "old.exe").read_bytes() == before


@pytest.mark.parametrize("line", ["solve a.npy", "predict model clicks.csv", "completions zsh", "--help"])
def test_a_closed_pipe_is_a_plain_failure(line):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as closed:
        done = run(line, stdout=closed)
        assert done.returncode == 1 and "Broken pipe" in done.stderr, done.stderr
        assert run(line + " --log-level debug", stderr=closed).returncode == 0


def test_ctrl_c_in_the_middle_of_a_write_leaves_no_trace():
    with subprocess.Popen(
        [*COMMAND, "predict", "model", "/dev/stdin", "-o", "old.csv"],
        stdin=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as command:
        # More than a pipe holds, so the command is at work when this returns.
        command.stdin.write(b"y,ad\n" + b"0,a\n" * 500_000)
        command.stdin.flush()
        command.send_signal(signal.SIGINT)
        assert command.wait(60) == -signal.SIGINT
    assert_nothing_changed()


def test_a_memory_cap_gives_a_message():
    done = run("demo --panels 80", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30,) * 2))
    assert done.returncode == 2 and "are available" in done.stderr, done.stderr


def test_without_executable_memory_the_portable_kernels_run():
    set_mdwe, get_mdwe, prctl = 65, 66, ctypes.CDLL(None).prctl
    if prctl(get_mdwe, 0, 0, 0, 0) < 0:
        pytest.skip("this kernel cannot deny executable memory")
    done = run("solve a.npy --precision i16 --json", preexec_fn=lambda: prctl(set_mdwe, 1, 0, 0, 0))
    report = json.loads(done.stdout)
    assert report["isa"] == "portable" and report["forward_error"] < 1e-13
    assert done.stderr.count("no executable memory") == 1


def work(number):
    """It needs kernels and threads that calls with other numbers do not."""
    n, threads = 260 + number % 7, 2 + number % 6
    x = halfstep.solve(regular(n), np.ones(n), "i16", threads=threads)
    table = np.ones((4, 1 + number), np.float16)
    return x.tobytes(), halfstep.embedding_bag(table, np.arange(4), offsets=np.array([0, 4])).tobytes()


def test_calls_from_many_threads_give_the_bits_of_one():
    # A named precision keeps the factors from moving to f64 on the way.
    factors = halfstep.factor(regular(700), precision="i16")
    b = np.ones(700)
    with ThreadPoolExecutor(12) as pool:
        results = list(pool.map(lambda number: (work(number), factors.solve(b).tobytes()), range(48)))
    assert results == [(work(number), factors.solve(b).tobytes()) for number in range(48)]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_amid_other_threads_calls_does_not_hang():
    graph, stop = Graph(), threading.Event()
    ones = graph.constant(np.ones((300, 300)))
    graph.program("square", graph.read("square", ones @ ones))
    engine, expected = Engine(graph.compile(), threads=2), work(0)

    def keep_generating():
        for dim in range(1, 10**6):
            halfstep.embedding_bag(np.ones((1, dim), np.float16), np.zeros(1, int), offsets=np.arange(2))
            if stop.is_set():
                return

    with ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as cleanup:
        cleanup.callback(stop.set)
        busy = pool.submit(keep_generating)
        for _ in range(40):
            time.sleep(0.002)
            if (child := os.fork()) == 0:
                try:
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(60)
                    os._exit(int(work(0) != expected or engine.run("square")["square"][0, 0] != 300))
                finally:
                    os._exit(2)
            assert os.waitpid(child, 0)[1] == 0
    busy.result()
