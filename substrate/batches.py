"""Group commit: writes that arrive while one commit is under way share the next."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from typing import Generic, TypeVar

Write = TypeVar("Write")
Answer = TypeVar("Answer")


class Batches(Generic[Write, Answer]):
    """`commit` gets at most one write for each key, and returns an answer or an error for each.

    The writes to one key keep their order. One whose caller is cancelled is still committed.
    """

    def __init__(
        self,
        commit: Callable[[list[Write]], Awaitable[Sequence[Answer | Exception]]],
        *,
        most: int,
        spawn: Callable[[Coroutine[None, None, None]], asyncio.Task[None]] = asyncio.create_task,
    ) -> None:
        self._commit = commit
        self._most = most
        self._spawn = spawn
        self._waiting: list[tuple[str, Write, asyncio.Future[Answer]]] = []
        self._committer: asyncio.Task[None] | None = None

    def write(self, key: str, write: Write) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((key, write, answer))
        # A task of its own, so that cancelling one writer can't abandon the others.
        self._committer = self._committer or self._spawn(self._commit_waiting())
        return answer

    async def settle(self) -> None:
        """Return once no write is waiting or under way."""
        if self._committer:
            await asyncio.wait([self._committer])

    async def _commit_waiting(self) -> None:
        try:
            while self._waiting:
                writes, answers = self._take_batch()
                try:
                    results = await self._commit(writes)
                except Exception as error:
                    results = [error] * len(writes)
                for answer, result in zip(answers, results, strict=True):
                    if answer.done():
                        continue
                    if isinstance(result, Exception):
                        answer.set_exception(result)
                    else:
                        answer.set_result(result)
        finally:
            self._committer = None

    def _take_batch(self) -> tuple[list[Write], list[asyncio.Future[Answer]]]:
        writes: dict[str, Write] = {}
        answers, repeats = [], []
        for key, write, answer in self._waiting[: self._most]:
            if key in writes:
                repeats.append((key, write, answer))
            else:
                writes[key] = write
                answers.append(answer)
        self._waiting[: self._most] = repeats
        return [*writes.values()], answers
