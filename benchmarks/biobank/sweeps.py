"""Sweeps of 32 chains, driven one at a time: on shards, and in memory."""

import time
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import numpy as np
import psutil

import elpgv_dist as ed
from benchmarks.biobank.commands import work_dir
from benchmarks.datasets import SIMULATED, simulated
from benchmarks.harness import print_header, print_row, seconds_of
from elpgv_dist.columns import Column, Response
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.shards import Shards
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.families import Continuous
from elpgv_dist.methods.bayes import Sampler
from elpgv_dist.methods.bayes.chains import Chains
from elpgv_dist.methods.bayes.schedules import Sharded, in_memory
from elpgv_dist.methods.bayes.settings import Chain
from elpgv_dist.phenotypes.records import Design
from elpgv_dist.pipeline.session import Resources, open_session
from elpgv_dist.simulation.population import Population

LANES = 32
SAMPLERS = ("bayesa", "bayesb", "bayescpi")
ROUND_TRIPS = 50


@contextmanager
def _cluster(workers, memory, folder=None):
    with (
        ed.cluster("local", workers=workers, memory=memory) as client,
        open_session(Resources(work_dir=folder)) as session,
    ):
        yield client, session


def _sweeper(schedule, variances):
    """A call that sweeps once. It has already done so, which loads the kernels and fills the workers' caches."""
    rows = np.arange(schedule.genotypes.n_samples)
    response = Response(
        Design.plain(len(rows)), np.ones(len(rows), bool), np.random.default_rng(0).normal(size=len(rows))
    )
    columns = [Column("trait", Continuous(), response, rows, seed) for seed in range(LANES)]
    lanes = [Chain(Sampler(SAMPLERS[column.seed % len(SAMPLERS)]), column) for column in columns]
    sweep = partial(Chains(lanes, LANES, rows, variances).sweep, schedule)
    sweep()
    return sweep


@contextmanager
def _sharded(session, packed, n_rows):
    """Yield the shards, a call that sweeps over them, and the seconds that their Gram matrices took."""
    workspace = Workspace(session.runner, session.scratch(), session.runner.memory)
    with Shards(packed, np.arange(n_rows), workspace) as shards:
        start = time.perf_counter()
        schedule = Sharded(shards, workspace)
        set_up = time.perf_counter() - start
        yield shards, _sweeper(schedule, packed.variances), set_up


def _processor_seconds():
    """Those of the driver, the scheduler and the workers together."""
    driver = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (driver, *driver.children(recursive=True)))


def _time(sweep, count):
    """Seconds a sweep: on the clock, and of the processors."""
    before = _processor_seconds()
    seconds = sum(seconds_of(sweep) for _ in range(count))
    return seconds / count, (_processor_seconds() - before) / count


def _time_with_serial_part(shards, sweep, count):
    """As `_time`, and the seconds of a sweep that the driver spends between steps, while the workers wait."""
    step, waits = shards.step, []

    def timed(**work):
        start = time.perf_counter()
        sums = step(**work)
        waits.append(time.perf_counter() - start)
        return sums

    with patch.object(shards, "step", timed):
        seconds, busy = _time(sweep, count)
    return seconds, busy, seconds - sum(waits) / count


def pack(options):
    start = time.perf_counter()
    data = simulated(*options.shape)
    print_header("Step", "Seconds, little if already done", title="Preparing {:,} x {:,}".format(*options.shape))
    print_row("simulate", time.perf_counter() - start)
    with _cluster(options.workers, options.memory, work_dir(data)) as (_, session):
        print_row("pack", seconds_of(lambda: session.packed(data.source())))


def _in_memory_cost(packed, count):
    """The kernel's shape, and its seconds a sweep, on as much of the genotypes as the cattle set has."""
    n, p = min(packed.n_samples, SIMULATED["cattle"][0]), min(packed.n_markers, SIMULATED["cattle"][1])
    sweep = _sweeper(in_memory(packed.load(np.arange(n), slice(0, p)), LANES), packed.variances[:p])
    return n, p, min(seconds_of(sweep) for _ in range(count))


def scaling(options):
    """Core-seconds count every worker's core for the whole sweep, busy or not."""
    data, (n, p) = simulated(*options.shape), options.shape
    columns = ["Sweep", "Gram set-up, s", "Seconds", "Processor seconds", "Serial seconds", "Core-ns a genotype"]
    columns += ["Over the kernel's (target 1.5)", "The whole set's seconds over these (target 12)"]
    with _cluster(options.workers, options.memory, work_dir(data)) as (_, session):
        packed = session.packed(data.source())
        print_header(*columns, title=f"A sweep of {LANES} chains on {options.workers} workers of {options.memory}")
        rows, markers, seconds = _in_memory_cost(packed, options.sweeps)
        kernel = 1e9 * seconds / (rows * markers)
        print_row(f"in memory, one core, {rows:,} x {markers:,}", None, seconds, None, None, kernel, None, None)
        narrow, whole = repack(packed, session.scratch(), session.runner, markers=np.arange(p // 10)), None
        for genotypes, rows in (packed, n), (packed, n // 10), (narrow, n):
            with _sharded(session, genotypes, rows) as (shards, sweep, set_up):
                seconds, busy, serial = _time_with_serial_part(shards, sweep, options.sweeps)
            cost = 1e9 * seconds * options.workers / (rows * genotypes.n_markers)
            name = f"sharded, {rows:,} x {genotypes.n_markers:,}"
            print_row(name, set_up, seconds, busy, serial, cost, cost / kernel, whole and whole / seconds)
            whole = whole or seconds


def _scheduler_state(dask_scheduler):
    return len(dask_scheduler.tasks), psutil.Process().memory_info().rss / 1e6


def scheduler(options):
    title = "The scheduler during sweeps of {:,} x {:,}".format(*options.small_shape)
    with _cluster(options.workers, options.memory) as (client, session):
        packed, tenth = (
            session.packed(Population(*options.small_shape, 1).source()),
            max(options.scheduler_sweeps // 10, 1),
        )
        with _sharded(session, packed, packed.n_samples) as (_, sweep, _):
            print_header("Sweeps", "ms a sweep", "Live tasks", "MB of the scheduler's process", title=title)
            for done in range(tenth, options.scheduler_sweeps + 1, tenth):
                print_row(done, 1000 * _time(sweep, tenth)[0], *client.run_on_scheduler(_scheduler_state))


def small_workers(options):
    """The same sweep on a few workers and on many. Processor seconds tell the most where workers outnumber cores."""
    title = "Round trips and sweeps of {:,} x {:,}".format(*options.wide_shape)
    columns = ["Workers", "Shards", "Empty round trip, ms", "Round trips a sweep", "Seconds a sweep"]
    print_header(*columns, "Processor seconds", title=f"{title}, on {psutil.cpu_count()} cores")
    for count, memory in (options.workers, options.memory), (options.small_workers, options.small_memory):
        with _cluster(count, memory) as (_, session):
            packed, runner = session.packed(Population(*options.wide_shape, 1).source()), session.runner
            with _sharded(session, packed, packed.n_samples) as (shards, sweep, _):
                trip, _ = _time(partial(runner.step, dict.fromkeys(runner.owners(), int)), ROUND_TRIPS)
                pieces, trips = -(-packed.n_samples // shards.packed.tile), -(-packed.n_markers // shards.width) + 1
                print_row(count, pieces, 1000 * trip, trips, *_time(sweep, options.sweeps))
