import http.client
import json
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import fastlogit
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.skipif(os.name != "posix", reason="gunicorn needs POSIX")
def test_the_example_serves_under_gunicorn_with_preload(tmp_path):
    path = str(tmp_path / "model.npz")
    subprocess.run([sys.executable, EXAMPLES / "serve.py", path], check=True)
    rows = [[5.1, 3.5, 1.4, 0.2], [6.7, 3.0, 5.2, 2.3]]
    expected = {
        "classes": ["setosa", "versicolor", "virginica"],
        "probabilities": fastlogit.load(path).predict_proba(rows).tolist(),
    }
    # The server inherits a socket that already listens, so requests simply wait for it.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        options = ["--preload", "--workers", "2", "--bind", f"fd://{listener.fileno()}"]
        application = ["--pythonpath", EXAMPLES, f"serve:create_app({path!r})"]
        server = subprocess.Popen(
            [sys.executable, "-m", "gunicorn", *options, *application],
            pass_fds=[listener.fileno()],
            env=os.environ | {"HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)},
        )

    def post(body):
        with closing(http.client.HTTPConnection(*address, timeout=60)) as connection:
            connection.request("POST", "/", body)
            response = connection.getresponse()
            return response.status, json.load(response)

    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(post, [json.dumps(rows)] * 20)) == [(200, expected)] * 20
        for body, cause in [
            ("[[1, 2]]", "2 features"),
            ("[[1, 2, null, 4]]", "NaN"),
            ("[", "line 1"),
        ]:
            status, content = post(body)
            assert status == 400
            assert cause in content["error"]
    finally:
        server.terminate()
        server.wait(60)
