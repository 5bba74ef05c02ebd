"""What the host and its other libraries impose: the floating-point mode, threads, and limits on memory."""

import os
import platform
import subprocess
import sys
import textwrap

import pytest

PRELUDE = "import ctypes, resource, numpy as np, halfstep\n"
THREADS = "print(halfstep.solve(np.eye(900), np.ones(900), report=True)[1].threads)"
CORES = len(os.sched_getaffinity(0))


def python(code, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


# Flush to zero; round upwards; trap on invalid operations, division by zero and overflow.
@pytest.mark.skipif(platform.machine() != "x86_64", reason="the bits are those of MXCSR")
@pytest.mark.parametrize("mxcsr", [0x9FC0, 0x5F80, 0x1900])
def test_the_callers_floating_point_mode_changes_nothing_and_is_restored(mxcsr):
    python(f"""
        from halfstep.graph import Engine, Graph
        rng = np.random.default_rng(0)
        a = (rng.normal(size=(400, 400)) + 40 * np.eye(400)) * 1e-307
        b = a.sum(1)
        indefinite = np.array([[1.0, 0.9, 0.9], [0.9, 1, -0.9], [0.9, -0.9, 1]])
        table = (rng.random((9, 5)) * 1e-39).astype(np.float32)
        graph = Graph()
        graph.program("p", graph.read("y", (graph.input("x", (9, 5)) * 0.3).log()))
        engine = Engine(graph.compile())

        def results(threads):
            return [
                halfstep.solve(a, b, threads=threads).tobytes(),
                halfstep.solve(a, b, "i16", threads=threads).tobytes(),
                halfstep.solve(indefinite, indefinite[0]).tobytes(),
                halfstep.embedding_bag(table, np.arange(9), offsets=np.array([0, 9])).tobytes(),
                engine.run("p", {{"x": table}})["y"].tobytes(),
            ]

        expected = results(2)
        libm, state = ctypes.CDLL("libm.so.6"), (ctypes.c_uint32 * 8)()
        libm.fegetenv(state)
        state[7] = {mxcsr}
        libm.fesetenv(state)
        assert results(3) == expected
        libm.fegetenv(state)
        assert state[7] & ~0x3F == {mxcsr}
    """)


def test_the_environment_gives_the_default_number_of_threads():
    assert python(THREADS, OMP_NUM_THREADS="1,4") == "1"
    assert python(THREADS, OMP_NUM_THREADS="1", HALFSTEP_NUM_THREADS="3") == "3"
    assert python(THREADS, OMP_NUM_THREADS="999") == python(THREADS)


@pytest.mark.skipif(CORES < 2, reason="binding changes nothing on one core")
def test_openmps_binding_of_the_caller_leaves_the_workers_all_its_places():
    code = f"""
        import os
        # GCC's runtime binds the caller when it is loaded, and LLVM's when it is first asked.
        ctypes.CDLL("libgomp.so.1").omp_get_num_places()
        assert len(os.sched_getaffinity(0)) == 1
        {THREADS}
        tasks = os.listdir("/proc/self/task")
        names = {{int(task): open(f"/proc/self/task/{{task}}/comm").read() for task in tasks}}
        workers = [task for task, name in names.items() if name.startswith("halfstep")]
        assert all(len(os.sched_getaffinity(task)) == {CORES} for task in workers)
        assert len(os.sched_getaffinity(0)) == 1
    """
    assert python(code, OMP_PROC_BIND="true", OMP_PLACES="threads") == python(THREADS)


def test_a_variable_overrides_the_available_memory():
    code = """
        try:
            print(halfstep.solve(np.eye(2200), np.ones(2200))[0])
        except ValueError as error:
            print(error)
    """
    assert "1048576 (0.0 GB) are available" in python(code, HALFSTEP_AVAILABLE_MEMORY="1M")
    assert python(code, HALFSTEP_AVAILABLE_MEMORY="unlimited") == "1.0"


@pytest.mark.parametrize(
    ("columns", "precision", "threads"), [(300, "f64", 1), (40, "i16", 2), (1, "bf16", 8)]
)
def test_near_a_limit_on_address_space_a_solve_fails_or_succeeds_but_never_aborts(
    columns, precision, threads
):
    outcomes = python(f"""
        import os
        rng = np.random.default_rng(0)
        a, b = rng.random((900, 900)) + 9 * np.eye(900), rng.random((900, {columns}))
        for spare in [*range(1, 60, 2), *range(60, 200, 10), 2000]:
            if (child := os.fork()) == 0:
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20),) * 2)
                try:
                    halfstep.solve(a, b, "{precision}", threads={threads})
                except (ValueError, MemoryError):
                    os._exit(7)
                except RuntimeError as error:
                    os._exit(7 if "cannot start" in str(error) else 1)
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """)
    assert set(outcomes.split()) == {"0", "7"}, outcomes.split()
