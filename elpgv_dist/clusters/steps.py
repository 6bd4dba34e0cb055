"""Steps on the owners of shards.

A step goes straight to its workers over Dask's connections. It makes no task, so it can't be stolen or wait for a
dead worker, it leaves nothing in the scheduler, and it skips the scheduler's batching of messages.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Mapping
from typing import Any

from distributed import Client
from distributed.protocol import to_serialize

from elpgv_dist.clusters.progress import POLL_SECONDS
from elpgv_dist.clusters.remote import STEP_HANDLER, serve_steps
from elpgv_dist.clusters.runner import WorkerLost

DIRECT_CONNECTION_SECONDS = 5.0
QUARANTINE_SECONDS = 10.0


class Stepper:
    """Sends pickled calls to named workers. Its coroutines run on the client's event loop."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._direct: dict[str, bool] = {}
        self._lost: dict[str, float] = {}

    def trusts(self, owner: str) -> bool:
        """False for a while after a worker failed a step, as the scheduler may not yet know that it has gone."""
        return owner not in self._lost or time.monotonic() > self._lost[owner] + QUARANTINE_SECONDS

    async def step(self, calls: Mapping[str, bytes]) -> dict[str, bytes]:
        """Return each owner's pickled outcome, or raise `WorkerLost`."""
        requests = {owner: asyncio.ensure_future(self._request(owner, call)) for owner, call in calls.items()}
        waiting = set(requests.values())
        try:
            while waiting:
                done, waiting = await asyncio.wait(waiting, timeout=POLL_SECONDS, return_when=asyncio.FIRST_EXCEPTION)
                for request in done:
                    request.result()
                # A node that dies closes no connection, so only the scheduler can tell.
                if waiting and (gone := calls.keys() - (await self._client.nthreads()).keys()):
                    raise WorkerLost(f"{min(gone)} has left the cluster")
            return {owner: request.result() for owner, request in requests.items()}
        finally:
            for request in requests.values():
                if not request.cancel() and not request.cancelled():
                    request.exception()  # Or asyncio logs each further loss as an error that nobody saw.

    async def _request(self, owner: str, call: bytes) -> bytes:
        try:
            if owner not in self._direct:
                self._direct[owner] = await self._prepare(owner)
            reply = await self._send(owner, to_serialize(call), direct=self._direct[owner])
        except OSError as error:
            raise self._lose(owner, "can't be reached") from error
        if reply is None:
            raise self._lose(owner, "is retiring")
        return reply["outcome"]

    def _lose(self, owner: str, reason: str) -> WorkerLost:
        self._direct.pop(owner, None)
        self._lost[owner] = time.monotonic()
        return WorkerLost(f"{owner} {reason}")

    async def _prepare(self, owner: str) -> bool:
        """Ready a worker for steps, and say whether it can be reached without the scheduler's help."""
        if owner not in await self._client.nthreads():
            raise WorkerLost(f"{owner} has left the cluster")
        await self._client.run(serve_steps, workers=[owner])
        try:
            await asyncio.wait_for(self._send(owner, None, direct=True), DIRECT_CONNECTION_SECONDS)
        except OSError:
            return False
        return True

    async def _send(self, owner: str, call: Any, *, direct: bool) -> Any:
        if direct:
            return await getattr(self._client.rpc(owner), STEP_HANDLER)(call=call)
        return await self._client.scheduler.proxy(msg={"op": STEP_HANDLER, "call": call}, worker=owner)
