"""The driver's side of the shards: products with genotypes that no one process holds.

A *pass* hands the residuals out, runs some steps, and may collect them again. Between passes the workers hold
nothing that can't be read again, so a lost worker costs one pass and a new one joins at the next.
"""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np

from elpgv_dist.arrays import Array, Floats, Indices
from elpgv_dist.clusters.runner import WorkerLost
from elpgv_dist.engine.blocks import packed_bytes
from elpgv_dist.engine.packed import Packed
from elpgv_dist.engine.packing import repack
from elpgv_dist.engine.shard_worker import Lease, ShardStep, release, run_step, shard_rows
from elpgv_dist.engine.workspace import Workspace
from elpgv_dist.errors import RunError
from elpgv_dist.genotypes.source import spans
from elpgv_dist.runtime.files import remove
from elpgv_dist.runtime.fingerprints import fingerprint

log = logging.getLogger(__name__)
T = TypeVar("T")
_SHARE_FOR_GENOTYPES = 0.6
_SHARE_FOR_CACHE = 0.6
_VALUES_A_MESSAGE = 1 << 20
_ATTEMPTS = 10


def fits_in_task(n_rows: int, n_markers: int, dosages: bool, memory: int) -> bool:
    """Whether a task can hold these genotypes and still have room to work on them."""
    return packed_bytes(n_rows, n_markers, dosages) <= _SHARE_FOR_GENOTYPES * memory


def block_width(n_rows: int, n_markers: int, dosages: bool) -> int:
    """Markers a step. Wide blocks save round trips, but their Gram matrices cost time and disk in proportion."""
    widest = 1024 if dosages else 2048 if n_rows <= 200_000 else 4096
    return min(widest, -(-n_markers // 256) * 128)


def discard_shards(workspace: Workspace) -> None:
    """Delete the copies of chosen rows that shards have made, and whatever was stored beside them."""
    remove(workspace.folder / "shards")


class Shards:
    """Some rows of the genotypes, cut into ranges of samples and spread over the workers."""

    def __init__(self, packed: Packed, rows: Indices, workspace: Workspace) -> None:
        self.folder = workspace.folder / "shards" / fingerprint(packed.digest, rows)
        self.packed, self._workspace = repack(packed, self.folder, workspace.runner, rows=rows), workspace
        self.n_samples, self.n_markers = len(rows), packed.n_markers
        self.width = block_width(len(rows), packed.n_markers, packed.dosages)
        self._name, self._tag = secrets.token_hex(8), (0, 0)
        self._shift: Floats | None = None
        self._leases: dict[str, Lease] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(WorkerLost):
            self._workspace.runner.step(dict.fromkeys(self._leases, partial(release, self.packed.folder)))

    def shift(self, amounts: Array) -> None:
        """From now on, take an amount off each marker's centred values."""
        self._name, self._shift = secrets.token_hex(8), amounts.astype(np.float32)

    def _assign(self) -> None:
        """Deal the shards out in runs, in proportion to the owners' threads."""
        owners = dict(sorted(self._workspace.runner.owners().items()))
        ends = np.cumsum([0, *owners.values()]) / sum(owners.values()) * self.n_samples / self.packed.tile
        edges = [*np.round(ends[:-1]).astype(int).tolist(), -(-self.n_samples // self.packed.tile)]
        self._leases = {}
        for (owner, threads), first, stop in zip(owners.items(), edges, edges[1:], strict=False):
            if shards := tuple(range(first, stop)):
                # A resumed run keeps its plan, but may now have smaller workers.
                cache = int(_SHARE_FOR_CACHE * threads * min(self._workspace.memory, self._workspace.runner.memory))
                self._leases[owner] = Lease(self._name, self.packed, shards, self.width, threads, cache)

    def persist(self, whole_pass: Callable[[], T]) -> T:
        """Run a pass, again from its start whenever a worker is lost."""
        for _ in range(_ATTEMPTS):
            self._assign()
            self._tag = self._tag[0] + 1, 0
            try:
                return whole_pass()
            except WorkerLost:
                log.warning("A worker has left. Its samples go to the others, and the pass starts again.")
        raise RunError(
            f"workers were lost in {_ATTEMPTS} passes running; see their logs, "
            "and give them more memory or a longer walltime"
        )

    def step(self, *, start: Floats | int | None = None, into: Floats | None = None, **work: Any) -> Floats:
        """One round trip of a pass, which returns the sums that `work` (the fields of `ShardStep`) asks for.

        A pass's first step gives the residuals as `start`. With `into`, they are collected there.
        """
        self._tag = self._tag[0], self._tag[1] + 1
        step = ShardStep(self._tag, collect=into is not None, shift=None if start is None else self._shift, **work)
        calls = {}
        for owner, lease in self._leases.items():
            held = [shard_rows(self.packed, shard) for shard in lease.shards]
            own = [start[rows] for rows in held] if isinstance(start, np.ndarray) else start
            calls[owner] = partial(run_step, lease, dataclasses.replace(step, residuals=own))
        replies = self._workspace.runner.step(calls)
        answers = {owner: reply for owner, reply in replies.items() if reply is not None}
        if len(answers) < len(calls):
            raise WorkerLost("a worker no longer holds its shards")
        if into is not None:
            for owner, (_, residuals) in answers.items():
                for shard, rows in zip(self._leases[owner].shards, residuals, strict=True):
                    into[shard_rows(self.packed, shard)] = rows
        return np.asarray(sum(sums for sums, _ in answers.values()), np.float32)

    def _ranges(self, columns: int) -> list[slice]:
        """Runs of whole blocks, as long as a message of bounded size allows."""
        width = self.width * max(_VALUES_A_MESSAGE // (self.width * columns), 1)
        return spans(self.n_markers, width)

    def multiply(self, effects: Array) -> Floats:
        """Z B: (markers, k) to (samples, k)."""
        columns = effects.shape[1]
        out = np.empty((self.n_samples, columns), np.float32)

        def whole_pass() -> None:
            for markers in self._ranges(columns):
                self.step(
                    start=None if markers.start else columns,
                    changed=markers,
                    change=effects[markers].astype(np.float32),
                    into=out if markers.stop == self.n_markers else None,
                )

        self.persist(whole_pass)
        return out

    def project(self, residuals: Array) -> Floats:
        """Z'E: (samples, k) to (markers, k)."""
        given = np.ascontiguousarray(residuals, np.float32)
        out = np.empty((self.n_markers, given.shape[1]), np.float32)

        def whole_pass() -> None:
            for markers in self._ranges(given.shape[1]):
                out[markers] = self.step(start=None if markers.start else given, summed=markers)

        self.persist(whole_pass)
        return out
