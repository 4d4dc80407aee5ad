import platform
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's memory accounting")


def test_running_out_of_memory_at_any_point_is_a_memory_error(run, tmp_path):
    run(f"""
        import resource, warnings, scipy.sparse as sp
        warnings.simplefilter("ignore")
        Estimator, path = fastlogit.LogisticRegression, {str(tmp_path / "model")!r}
        rng = np.random.default_rng(0)
        rows, columns = 100_000, 2**18
        positions = np.sort(rng.integers(columns, size=(rows, 4))).ravel()
        starts = np.arange(rows + 1) * 4
        text = sp.csr_array((np.ones(4 * rows), positions, starts), (rows, columns))
        labels = rng.integers(4, size=rows)
        dense, classes = make_data(5000, 200, 5)
        model = fastlogit.Model(np.ones((4, columns)), 0, range(4))
        model.save(path)
        small = fastlogit.Model(np.ones((50, 200)), 0, range(50))

        def fit(X, y, **options):
            return lambda: Estimator(max_iter=1, n_jobs=2, **options).fit(X, y)

        calls = {{
            "auto": fit(text, labels > 1),
            "lbfgs": fit(text, labels, solver="lbfgs"),
            "saga": fit(text, labels, solver="saga"),
            "l1": fit(text, labels > 1, solver="newton", l1_ratio=1),
            "ovr": fit(text, labels, multi_class="ovr"),
            "cholesky": fit(dense, classes, solver="newton-cholesky"),
            "partial_fit": lambda: Estimator().partial_fit(text, labels, range(4)),
            "predict": lambda: model.predict_proba(text),
            "dense predict": lambda: small.predict_proba(dense),
            "load": lambda: fastlogit.load(path),
        }}

        def capped(call, megabytes):
            cap = psutil.Process().memory_info().vms + int(megabytes * 2**20)
            resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
            try:
                call()
            except MemoryError:
                return 1

        refusals = 0
        for name, call in calls.items():
            # The cap rises until the call succeeds, so each allocation has its turn to fail.
            megabytes = 1
            while code := in_child(lambda: capped(call, megabytes)):
                assert code == 1 and megabytes < 2000, (name, megabytes, code)
                megabytes, refusals = megabytes * 1.5, refusals + 1
        assert refusals > len(calls)
    """)


def test_mapped_input_is_fitted_in_place(run, tmp_path):
    run(f"""
        import resource
        X, y = make_data(200_000, 50)
        np.save({str(tmp_path / "X.npy")!r}, X)
        X = np.load({str(tmp_path / "X.npy")!r}, mmap_mode="r")
        estimator = fastlogit.LogisticRegression(n_jobs=1)

        def work():
            # This limit counts private writable memory, and so leaves the mapping out.
            cap = psutil.Process().memory_info().data + X.nbytes // 3
            resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
            assert estimator.fit(X, y).report_.converged
            assert estimator.predict(X).shape == y.shape

        assert in_child(work) == 0
    """)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs mallinfo")
def test_many_predictions_and_fits_leave_memory_and_threads_flat(run):
    run("""
        import ctypes, gc, sys, scipy.sparse as sp
        X, y = make_data(100, 5, 3)
        large, labels = make_data(10_000, 30)
        row, faulty = sp.csr_array(X[:1]), np.full((1, 5), np.nan)

        class Heap(ctypes.Structure):
            _fields_ = [("figures", ctypes.c_int * 10)]

        mallinfo = ctypes.CDLL(None).mallinfo
        mallinfo.restype = Heap

        def allocated():
            # Resident memory also grows whenever a worker's heap is first used.
            gc.collect()
            figures = mallinfo().figures
            mapped, in_heaps = figures[4], figures[7]
            return mapped + in_heaps + 64 * sys.getallocatedblocks()

        def work(rounds):
            for count in range(rounds):
                model = fastlogit.LogisticRegression().fit(X, y).partial_fit(X, y).to_model()
                for _ in range(50):
                    model.predict_proba(row), model.predict(X[:1])
                try:
                    model.predict(faulty)
                except ValueError:
                    pass
                if count % 50 == 0:
                    fastlogit.LogisticRegression(n_jobs=2).fit(large, labels).predict(large)
            return allocated(), threads()

        (before, early), (after, late) = work(250), work(1000)
        assert late == early and after - before < 2**17, (before, after)
        leak = [bytes(2**10) for _ in range(2**8)]
        assert allocated() - after > 2**17, "the measure misses a leak"
    """)
