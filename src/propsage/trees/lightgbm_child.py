"""The program that trains boosters, and the only one that imports LightGBM. `trees.trainer` runs it as a script.

It imports nothing of propsage. Messages are pickled tuples on the standard input and output:

    in:   ("keep", key, array)   ("forget", key)   ("boost", number, arguments of `train`, with keys for the inputs)
    out:  first None, or why LightGBM does not load; then (number, fields of a `Booster`) or (number, why it failed)
"""

import os
import pickle
import signal
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import IO, Any

# The first three bring an OpenMP of their own. LightGBM would import the others if it could, which takes seconds.
_BARRED = "torch", "numba", "sklearn", "pandas", "pyarrow", "dask", "matplotlib"


# LightGBM's parameters that decide how values are sorted into bins.
_BINNING = (
    "bin_construct_sample_cnt",
    "enable_bundle",
    "is_enable_sparse",
    "max_bin",
    "max_bin_by_feature",
    "use_missing",
    "zero_as_missing",
)
_SAME_BINS = {"data_random_seed": 1, "feature_pre_filter": False}  # whatever the seed and the size of a leaf


class Inputs:
    """An array of inputs. Sorting its values into bins takes as long as many rounds, so boosters share the result."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._lock = threading.Lock()
        self._binned: dict[object, Any] = {}

    def binned(self, params: dict[str, Any], categorical: list[int], like: Any = None) -> Any:
        """A data set with no labels. It has the bins of `like`, if that is given."""
        import lightgbm

        key = like or repr([categorical, *map(params.get, _BINNING)])
        with self._lock:
            if key not in self._binned:
                options = {"reference": like, "params": params, "categorical_feature": categorical or "auto"}
                self._binned[key] = lightgbm.Dataset(self._array, **options).construct()
            return self._binned[key]


def _labelled(binned: Any, labels: Any, weights: Any, init_scores: Any) -> Any:
    """A copy of a data set, for one booster."""
    copy = binned.subset(list(range(len(labels)))).construct()
    return copy.set_label(labels).set_weight(weights).set_init_score(init_scores)


def train(
    params: dict[str, Any], rows: tuple, rounds: int, categorical: list[int], check: tuple | None, patience: int
) -> dict[str, Any]:
    import lightgbm

    params = params | _SAME_BINS
    binned = rows[0].binned(params, categorical)
    booster = lightgbm.train(
        params,
        _labelled(binned, *rows[1:]),
        rounds,
        valid_sets=[_labelled(check[0].binned(params, categorical, binned), *check[1:])] if check else None,
        callbacks=[lightgbm.early_stopping(patience, verbose=False)] if check else None,
    )
    return {
        "text": booster.model_to_string(),
        "best_iteration": booster.best_iteration or booster.current_iteration(),
        "gains": booster.feature_importance("gain"),
    }


class Scheduler:
    """Runs jobs of one thread side by side, and any other job alone: LightGBM has one thread count per process."""

    def __init__(self, cores: int, replies: IO[bytes]) -> None:
        self._replies = replies
        self._replying = threading.Lock()
        self._in_order = ThreadPoolExecutor(1)
        self._side_by_side = ThreadPoolExecutor(cores)
        self._running: list[Future[None]] = []

    def submit(self, number: int, job: dict[str, Any]) -> None:
        self._in_order.submit(self._start, number, job)

    def reply(self, message: object) -> None:
        with self._replying:
            pickle.dump(message, self._replies)
            self._replies.flush()

    def _start(self, number: int, job: dict[str, Any]) -> None:
        if job["params"]["num_threads"] == 1:
            self._running = [future for future in self._running if not future.done()]
            self._running.append(self._side_by_side.submit(self._run, number, job))
        else:
            wait(self._running)
            self._run(number, job)

    def _run(self, number: int, job: dict[str, Any]) -> None:
        try:
            self.reply((number, train(**job)))
        except Exception as error:
            self.reply((number, f"{type(error).__name__}: {error}"))


def _handle(message: tuple, arrays: dict[int, Any], scheduler: Scheduler) -> None:
    match message:
        case "keep", key, array:
            arrays[key] = Inputs(array)
        case "forget", key:
            del arrays[key]
        case "boost", number, job:
            for part in ("rows", "check"):
                if job[part]:
                    key, *others = job[part]
                    job[part] = (arrays[key], *others)
            scheduler.submit(number, job)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and ends this process
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed is taken for a reply
    scheduler = Scheduler(int(sys.argv[1]), replies)
    sys.modules.update(dict.fromkeys(_BARRED))  # type: ignore[arg-type]
    try:
        import lightgbm  # noqa: F401
    except Exception as error:
        scheduler.reply(f"{type(error).__name__}: {error}")
        return
    scheduler.reply(None)
    arrays: dict[int, Any] = {}
    try:
        while True:
            _handle(pickle.load(sys.stdin.buffer), arrays, scheduler)
    except (EOFError, pickle.UnpicklingError):  # the parent has gone
        os._exit(0)
    except BaseException as error:
        print(repr(error), file=sys.stderr, flush=True)
        os._exit(1)


if __name__ == "__main__":
    main()
