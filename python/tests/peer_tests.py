"""A pytest plugin that puts halfstep.linalg.solve into SciPy's and NumPy's tests, and marks what differs.

docs/libraries.md gives the same differences. Each must fail, so that the list cannot outlive them.
"""

import pytest

import halfstep.linalg


def difference(test, parameters):
    """Why this test cannot pass, or None."""
    overwrites_a = parameters.get("overwrite_kw", {}).get("overwrite_a")
    if (
        test == "test_overwrite_args"
        and overwrites_a
        and parameters["a_dtype"] is float
        and parameters["a_order"] == "F"
        and parameters.get("assume_a") != "banded"
    ):
        return "a is never overwritten, since refinement needs it"
    if test in ("test_0_size", "test_0_size_k"):
        return "as in SciPy, x is a plain array even if b is of a subclass"
    return None


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if reason := difference(item.originalname, parameters):
            item.add_marker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))


@pytest.fixture(autouse=True)
def halfstep_solves(request, monkeypatch):
    is_scipys = request.module.__name__.startswith("scipy")
    monkeypatch.setattr(
        request.module if is_scipys else request.module.linalg, "solve", halfstep.linalg.solve
    )
