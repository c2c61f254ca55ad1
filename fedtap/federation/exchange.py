"""How downloads and uploads travel. No choice made here changes a number."""

import weakref
from collections.abc import Sequence
from functools import cache, partial

from torch import Tensor

from fedtap.federation.executor import Executor, shares_memory
from fedtap.federation.jobs import ReadUpdate, Receive, Together, Train
from fedtap.methods import messages
from fedtap.methods.base import Method
from fedtap.methods.compression import expanded, is_plain
from fedtap.methods.messages import Message, Remote, Upload


class Exchange:
    def __init__(self, method: Method, executor: Executor) -> None:
        self._method, self._executor = method, executor
        self._streams = type(method).upload is Method.upload
        """Whether a large round's updates stay with the clients, until one is wanted whole."""
        self._sent: dict[tuple[int, str], tuple[weakref.ref[Tensor], int]] = {}
        """Each client's latest download of each part, and its version then."""

    def deliver(self, round: int, downloads: dict[int, Message], ends_round: bool) -> None:
        """Clients keep a downloaded part as their `start`, so it is never the server's memory."""
        copy, jobs = cache(Tensor.clone), {}
        for client, message in downloads.items():
            parts = {p: t for p, t in message.items() if p in self._method.shares and is_plain(t)}
            for part in message.keys() - parts.keys():
                self._sent.pop((client, part), None)
            self._sent |= {(client, p): (weakref.ref(t), t._version) for p, t in parts.items()}
            if shares_memory(self._executor):
                message = message | {part: copy(tensor) for part, tensor in parts.items()}
            jobs[client] = Receive(message, ends_round)
        self._executor.run(round, jobs)

    def train(self, round: int, together: Together) -> tuple[dict[int, float], dict[int, Upload]]:
        """Each client's loss and upload."""
        sizes = {p: len(self._method.initial[p]) for p in self._method.shares if self._streams}
        is_large = 4 * sum(sizes.values()) * len(together) > messages.PIECE_BYTES
        jobs = {id: Train(tasks, is_large) for id, tasks in together.items()}
        trained, shares, uploads = self._executor.run(round, jobs), self._method.shares, {}
        for client, (_, message, attributes, downloaded) in trained.items():
            uploads[client] = upload = Upload(
                {n: expanded(t) if n in shares else t for n, t in message.items()}
            )
            vars(upload).update(attributes)
            if is_large:
                starts = {
                    p: t for p in downloaded if (t := self._still_held(client, p)) is not None
                }
                upload.leave_at(Remote(client, sizes, starts, partial(self._read, round)))
        return {client: answer.loss for client, answer in trained.items()}, uploads

    def release(self, uploads: dict[int, Upload]) -> None:
        """Empties `uploads`. One that the method has kept is fetched while it still can be."""
        for upload in [weakref.ref(uploads.pop(client)) for client in list(uploads)]:
            len(upload() or ())

    def _still_held(self, client: int, part: str) -> Tensor | None:
        reference, version = self._sent.get((client, part), (lambda: None, 0))
        return (
            tensor if (tensor := reference()) is not None and tensor._version == version else None
        )

    def _read(
        self, round: int, clients: Sequence[int], part: str, where: slice, less_start: bool
    ) -> list[Tensor]:
        self._streams &= where != slice(None)
        jobs = dict.fromkeys(clients, ReadUpdate(part, where, less_start))
        return list(self._executor.run(round, jobs).values())
