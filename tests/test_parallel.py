"""Work gives the same bytes in one process, in several, and on a Dask cluster that loses a worker."""

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from lrreport import parallel
from lrreport.data.load import load_datasets
from lrreport.errors import InputError, LrreportError
from lrreport.inference.analysis import analyse
from lrreport.parallel import Workers
from lrreport.plan.load import load_plan

EXAMPLES = Path(__file__).parents[1] / "examples"
LONG = 1e12

forks = pytest.mark.skipif(sys.platform != "linux", reason="only there are helpers forked")


def outputs(example, workers):
    loaded = load_plan(EXAMPLES / example / "plan.yaml")
    with workers:
        analysed = analyse(loaded, load_datasets(loaded), workers)
    return analysed.results.model_dump_json(), analysed.files


def imputed(workers, monkeypatch):
    """Chained equations in several batches, and the jackknife, with every fit sent to the workers."""
    for constant in ("chained._BATCH_CELLS", "visits._BATCH_CELLS", "fits._BATCH_CELLS", "fits._WORTH_SHARING"):
        monkeypatch.setattr(f"lrreport.inference.missing.{constant}", 1500)
    rng, units = np.random.default_rng(1), np.arange(120) // 3
    frame = pd.DataFrame({"id": units, "visit": np.arange(120) % 3, "arm": units % 2, "x": rng.normal(size=120)})
    frame = frame.assign(y=rng.normal(frame["x"] + units % 3), x=frame["x"].mask(rng.random(120) < 0.2)).drop(
        [2, 5, 11]
    )
    visits = {"family": "gaussian", "correlation": {"type": "ar1", "time": "visit"}}
    models = {"a": {"family": "gaussian", "formula": "y ~ arm"}, "b": {"from": "a", "formula": "y ~ arm + x"}}
    models |= {"c": visits | {"formula": "y ~ visit"}, "d": visits | {"formula": "y ~ visit + arm"}}
    comparisons = {"chained": {"models": ["a", "b"], "missing": {"imputations": 6}}}
    comparisons["jackknife"] = {"models": ["c", "d"], "missing": {"method": "conditional_mean"}}
    settings = {"replicates": 0, "diagnostics": False}
    loaded = load_plan(
        {"lrreport": 1, "data": {"unit": "id"}, "models": models, "comparisons": comparisons, "settings": settings}
    )
    with workers:
        results = analyse(loaded, load_datasets(loaded, frame), workers).results
    assert [each.calibration for each in results.comparisons.values()] == ["pooled", "jackknife"]
    return results.model_dump_json()


@pytest.fixture(scope="module")
def alone():
    return {example: outputs(example, Workers(1)) for example in ("rnaseq", "specimens")}


def after_a_helper_has_begun(folder):
    """A task that holds this process back until a helper has taken one. Nested, so that it is sent whole."""
    parent, mark = os.getpid(), folder / "begun"

    def task(then, number):
        if os.getpid() != parent:
            mark.touch()
            return then(number)
        deadline = time.monotonic() + 120
        while not mark.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        return number, parent

    return task


@pytest.fixture(params=["forked", "afresh"])
def either_kind(request, monkeypatch):
    if request.param == "afresh":
        monkeypatch.setattr(parallel, "can_fork", lambda: False)


def test_helpers_share_the_tasks_and_the_order_is_kept(tmp_path, either_kind):
    task = partial(after_a_helper_has_begun(tmp_path), lambda number: (number, os.getpid()))
    with Workers(2) as workers:
        numbers, processes = zip(*workers.map(task, range(20), "", LONG), strict=True)
    assert numbers == tuple(range(20)) and len(set(processes)) == 2


def test_the_tasks_of_a_lost_helper_are_done_here(tmp_path, either_kind):
    task = partial(after_a_helper_has_begun(tmp_path), os._exit)
    with Workers(2) as workers:
        for _ in range(2):
            assert workers.map(task, range(20), "", LONG) == [(number, os.getpid()) for number in range(20)]


def test_a_fault_in_a_task_is_raised(either_kind):
    with Workers(2) as workers, pytest.raises(ZeroDivisionError):
        workers.map(lambda number: time.sleep(0.05) or 1 / number, [3, 2, 1, 0], "", LONG)


def test_a_shared_array_is_laid_out_as_a_worker_would_get_it():
    strided = np.ones((4, 4))[:, ::2]
    assert Workers().map(lambda _: strided.flags.forc, [0], "", 0) == [True]


@forks
def test_the_inner_tasks_of_a_long_stage_get_the_core_that_falls_free(tmp_path):
    def process(_):
        time.sleep(0.02)
        return os.getpid()

    def long():
        (tmp_path / "begun").touch()
        return set(workers.map(process, range(20), "", LONG))

    with Workers(2) as workers:
        (_, here), inner = workers.together([partial(after_a_helper_has_begun(tmp_path), None, 0), long], 1)
    assert len(inner) == 2 and here not in inner


@forks
def test_a_fault_here_ends_the_helpers(tmp_path):
    def fail():
        after_a_helper_has_begun(tmp_path)(None, 0)
        raise KeyboardInterrupt

    def wait():
        (tmp_path / "process").write_text(str(os.getpid()))
        (tmp_path / "begun").touch()
        time.sleep(100)

    with Workers(2) as workers, pytest.raises(KeyboardInterrupt):
        workers.together([fail, wait], 1)
    assert not Path("/proc", (tmp_path / "process").read_text()).exists()


@forks
def test_of_two_faults_the_earlier_is_raised(tmp_path):
    def slow():
        (tmp_path / "begun").touch()
        time.sleep(0.1)
        raise KeyError

    stages = [partial(after_a_helper_has_begun(tmp_path), None, 0), slow, lambda: 1 / 0]
    with Workers(2) as workers, pytest.raises(KeyError):
        workers.together(stages, 1)


@forks
def test_a_helper_runs_none_of_the_callers_finalisers_or_handlers(tmp_path):
    def disturbed():
        gc.collect()
        os.kill(os.getpid(), signal.SIGUSR1)
        (tmp_path / "begun").touch()
        return os.getpid()

    class Garbage:
        def __del__(self):
            (tmp_path / f"finalised by {os.getpid()}").touch()

    with ExitStack() as undo:
        undo.callback(signal.signal, signal.SIGUSR1, signal.signal(signal.SIGUSR1, lambda *_: Garbage()))
        undo.callback(gc.enable)
        gc.disable()
        (circle := [Garbage()]).append(circle)
        del circle
        _, helper = Workers(2).together([partial(after_a_helper_has_begun(tmp_path), None, 0), disturbed], 1)
    assert helper != os.getpid() and not (tmp_path / f"finalised by {helper}").exists()


@forks
def test_a_helper_ends_with_a_parent_that_is_killed():
    program = """
import os, time
from lrreport.parallel import Workers
Workers(2).together([lambda: time.sleep(100), lambda: (os.write(1, b"."), time.sleep(100))], 1)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as run:
        assert run.stdout.read(1) == b"."
        run.kill()
        assert run.communicate(timeout=30)[0] == b""  # the pipe stays open while the helper lives


def test_a_process_with_another_working_thread_does_not_fork():
    with ThreadPoolExecutor(1) as thread:
        thread.submit(int).result()
        assert Workers(2).together([partial(time.sleep, 0.1), os.getpid], 1) == [None, os.getpid()]


@pytest.mark.parametrize("example", ["specimens", "survival"])
def test_stages_side_by_side_give_the_same_bytes(example):
    assert outputs(example, Workers(3)) == outputs(example, Workers(1))


def test_local_processes_give_the_same_bytes(alone, monkeypatch, either_kind):
    monkeypatch.setattr(parallel, "_WORTH_A_FORK", 1)
    monkeypatch.setattr(parallel, "_WORTH_A_PROCESS", 1)
    assert outputs("rnaseq", Workers(2)) == alone["rnaseq"]


def test_imputations_give_the_same_bytes_anywhere(cluster, monkeypatch):
    monkeypatch.setattr(parallel, "_WORTH_A_FORK", 1)
    monkeypatch.setattr(parallel, "_WORTH_A_PROCESS", 1)
    everywhere = (Workers(1), Workers(2), Workers(scheduler=cluster(1)[0]))
    assert len({imputed(workers, monkeypatch) for workers in everywhere}) == 1


def test_a_worker_fits_features_without_pandas():
    modules = "lrreport.parallel, lrreport.inference.features.dispersion, lrreport.engine.mixed.adaptive_order"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'pandas' not in sys.modules"], check=True)


@pytest.fixture
def cluster(tmp_path):
    """Starts a scheduler and some workers on the loopback interface, and gives the address and the workers."""
    distributed = pytest.importorskip("distributed")
    private = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    record = tmp_path / "scheduler.json"

    def started(*arguments):
        call = [sys.executable, "-m", "dask", *arguments, *private, "--scheduler-file", record]
        process = stack.enter_context(subprocess.Popen(call, cwd=tmp_path, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        return process

    def start(count):
        started("scheduler", "--port", "0")
        options = "--no-nanny", "--nthreads", "2", "--local-directory", tmp_path
        workers = [started("worker", *options) for _ in range(count)]
        with distributed.Client(scheduler_file=record, timeout=120, set_as_default=False) as client:
            if count:
                client.wait_for_workers(count, timeout=120)
        return json.loads(record.read_text())["address"], workers

    with ExitStack() as stack:
        yield start


def test_a_cluster_that_loses_a_worker_gives_the_same_bytes(alone, cluster, monkeypatch):
    address, processes = cluster(2)
    monkeypatch.setattr(parallel, "_WORTH_A_PROCESS", 0)

    def kill_after_the_first(results, count, _):
        for result in results:
            if count > 2:
                processes[0].kill()
            yield result

    assert outputs("rnaseq", Workers(scheduler=address, progress=kill_after_the_first)) == alone["rnaseq"]
    assert processes[0].poll() is not None
    assert outputs("specimens", Workers(scheduler=address)) == alone["specimens"]
    with Workers(scheduler=address) as workers:
        assert workers.map(lambda _: os.getpid(), [0], "", 0) == [processes[1].pid]
        monkeypatch.setattr(parallel, "version", lambda _: "0.0")
        with pytest.raises(LrreportError, match="same versions"):
            workers.map(abs, [0], "", 0)
        monkeypatch.setattr(parallel, "sys", SimpleNamespace(version_info=(3, 99)))
        with pytest.raises(LrreportError, match=r"runs Python 3\.\d+, and this run uses 3\.99"):
            workers.map(abs, [0], "", 0)


def test_a_cluster_with_no_worker_is_reported(cluster, monkeypatch):
    monkeypatch.setattr(parallel, "_WITHOUT_WORKERS", 0.1)
    with Workers(scheduler=cluster(0)[0]) as workers, pytest.raises(LrreportError, match="dask worker"):
        workers.map(abs, [0], "", 0)


def test_a_scheduler_that_is_not_there_is_reported(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(parallel, "_CONNECTING", 0.3)
    with socket.socket() as reserved:  # our own port, on which nothing listens
        reserved.bind(("127.0.0.1", 0))
        workers = Workers(scheduler=f"tcp://127.0.0.1:{reserved.getsockname()[1]}")
        with pytest.raises(InputError, match="No Dask scheduler answers"), workers:
            pass


def test_dask_that_is_not_installed_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"dask\[distributed\]"), Workers(scheduler="unused"):
        pass
