"""What all tests need."""

import signal

import pytest


@pytest.fixture(autouse=True, scope="session")
def answer_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
