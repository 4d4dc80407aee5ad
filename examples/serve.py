"""A prediction service. From the repository's root:

    python examples/serve.py model.npz          # fits and saves a small model
    gunicorn --preload --workers 4 --pythonpath examples 'serve:create_app("model.npz")'
    curl -d '[[5.1, 3.5, 1.4, 0.2]]' http://127.0.0.1:8000

With `--preload` the model is loaded once, and the forked workers share its coefficients.
"""

import json
import sys
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import fastlogit

MOST_BYTES = 1 << 20


def create_app(path: str) -> WSGIApplication:
    # The workers already fill the cores, so each predicts on one thread.
    model = fastlogit.load(path, n_jobs=1)

    def answer(body: bytes) -> tuple[str, dict[str, object]]:
        if len(body) > MOST_BYTES:
            return "413 Content Too Large", {"error": f"send at most {MOST_BYTES} bytes"}
        try:
            probabilities = model.predict_proba(json.loads(body))
        except (ValueError, TypeError, OverflowError, RecursionError) as error:
            return "400 Bad Request", {"error": str(error)}
        classes = model.classes_.tolist()
        return "200 OK", {"classes": classes, "probabilities": probabilities.tolist()}

    def app(environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        status, content = answer(environ["wsgi.input"].read(MOST_BYTES + 1))
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(content).encode()]

    return app


if __name__ == "__main__":
    from sklearn.datasets import load_iris

    iris = load_iris()
    estimator = fastlogit.LogisticRegression().fit(iris.data, iris.target_names[iris.target])
    estimator.save(sys.argv[1] if len(sys.argv) > 1 else "model.npz")
