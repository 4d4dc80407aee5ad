"""Ctrl-C ends the reading of an endless source, and leaves the workers usable."""

import signal
import threading
from collections import defaultdict
from itertools import repeat
from types import SimpleNamespace

import pytest
from fastlogit import load_svmlight
from fastlogit.text import HashingVectorizer

# No Python code runs in a read, so only the core can notice the signal.
ENDLESS_FILE = SimpleNamespace(
    read=defaultdict(repeat(b"# a comment\n" * 2000).__next__).__getitem__
)


@pytest.mark.parametrize(
    "endless",
    [
        lambda: HashingVectorizer().transform(repeat(" " * 10_000)),
        lambda: load_svmlight(ENDLESS_FILE),
    ],
)
def test_ctrl_c_interrupts(endless):
    timer = threading.Timer(0.1, signal.raise_signal, [signal.SIGINT])
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        endless()
    timer.join()
    assert HashingVectorizer().transform(["still works"] * 50_000).nnz == 100_000
