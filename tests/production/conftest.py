import os
import subprocess
import sys
import textwrap

import pytest

# OpenBLAS is held to one thread, so that every extra thread is ours.
PRELUDE = """
import os
os.environ["OPENBLAS_NUM_THREADS"] = "1"
import numpy as np, psutil, fastlogit

def threads():
    return psutil.Process().num_threads()

def make_data(rows=20_000, columns=30, classes=2):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    scores = X @ rng.normal(size=(columns, classes)) + 3 * rng.gumbel(size=(rows, classes))
    return X, scores.argmax(axis=1)

def in_child(work):
    '''Runs `work` in a fork, and gives its exit code: what it returned, or minus a signal.'''
    child = os.fork()
    if child == 0:
        code = 99
        try:
            code = work() or 0
        except BaseException:
            import traceback
            traceback.print_exc()
        finally:
            os._exit(code)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


@pytest.fixture
def run():
    """Runs a script, with the helpers above, in a new interpreter where warnings are errors."""

    def run_script(script):
        environment = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
        command = [sys.executable, "-W", "error", "-c", PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr

    return run_script
