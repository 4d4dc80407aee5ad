"""scikit-learn's own tests fail only where docs/migrating.md says that the two differ."""

import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

SCRIPT = Path(__file__).parents[1] / "scripts" / "scikit_learn_tests.py"


@pytest.mark.skipif(sklearn.__version__ != "1.9.1", reason="the differences are listed for 1.9.1")
def test_only_the_listed_differences_fail():
    command = [sys.executable, SCRIPT, "-q", "--tb=short", "--disable-warnings"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
