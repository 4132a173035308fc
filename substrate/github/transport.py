"""Requests to GitHub, as it asks for them: one at a time, conditional, and within its limits."""

import asyncio
import re
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import aclosing
from typing import Any, Generic, TypeVar

import httpx
import msgspec
from msgspec import Struct

from actors.ports.clock import Clock
from actors.reducers.errors import ActorsError, UnavailableError
from actors.substrate.github.address import Address, Token, find_token

K = TypeVar("K")
T = TypeVar("T")
Sleep = Callable[[float], Awaitable[None]]

_HEADERS = {
    "Accept": "application/vnd.github+json",
    "User-Agent": "actors",
    "X-GitHub-Api-Version": "2022-11-28",
}
_SECONDS = 30
_WRITE_GAP_MS = 1000
_LONGEST_PAUSE_S = 3600
_REDIRECTS = 3
_PAGES = 50
LARGEST_REPLY_BYTES = 32 << 20
_KEPT_REPLIES = 4096


class RejectedError(ActorsError):
    """GitHub said no. `said` is its own explanation."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message)
        self.status = status
        self.said = said


class Recent(Generic[K, T]):
    """A mapping that forgets what was used longest ago."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._items: OrderedDict[K, T] = OrderedDict()

    def get(self, key: K) -> T | None:
        if key in self._items:
            self._items.move_to_end(key)
        return self._items.get(key)

    def put(self, key: K, value: T) -> T:
        self._items[key] = value
        self._items.move_to_end(key)
        if len(self._items) > self._size:
            self._items.popitem(last=False)
        return value


class _Page(Struct, Generic[T], frozen=True):
    value: T
    etag: str
    next: str | None


class Transport:
    """Paths are relative to the repository. A reply is decoded as the `shape` that is given."""

    def __init__(self, address: Address, clock: Clock, sleep: Sleep) -> None:
        self._address = address
        self._root = httpx.URL(f"{address.api}/repos/{address.repository}")
        self._clock = clock
        self._sleep = sleep
        # A proxy from the environment would see a token that is sent over plain http.
        self._http = httpx.AsyncClient(timeout=_SECONDS, trust_env=not address.loopback)
        self._turn = asyncio.Lock()
        self._token: Token | None = None
        self._kept: Recent[str, _Page[Any]] = Recent(_KEPT_REPLIES)
        self._next_write = 0
        self._paused_until = 0
        self._strikes = 0

    async def get(self, path: str, shape: type[T]) -> T:
        return (await self._page(httpx.URL(f"{self._root}{path}"), shape)).value

    async def pages(self, path: str, shape: type[T], **query: str) -> list[T]:
        url = httpx.URL(f"{self._root}{path}", params={**query, "per_page": "100"})
        values: list[T] = []
        while len(values) < _PAGES:
            page = await self._page(url, shape)
            values.append(page.value)
            if page.next is None:
                return values
            url = self._same_host(url, page.next)
        raise ActorsError(f"{self._root.path}{path} has over {_PAGES} pages, which is too many.")

    async def write(
        self,
        method: str,
        path: str,
        body: Mapping[str, object],
        shape: type[T],
        also: Collection[int] = (),
    ) -> T:
        """It is sent once: after UnavailableError, it may or may not have been done.

        `also` lists the failing statuses whose replies have the same shape.
        """
        reply = await self._request(method, httpx.URL(f"{self._root}{path}"), body=body)
        if not reply.is_success and reply.status_code not in also:
            raise self._failure(reply)
        return self._decode(reply, shape)

    async def graphql(self, query: str, variables: Mapping[str, str], shape: type[T]) -> T:
        """For what the REST API can't do."""
        url = httpx.URL(f"{self._address.api.removesuffix('/v3')}/graphql")
        reply = await self._request("POST", url, body={"query": query, "variables": variables})
        if not reply.is_success:
            raise self._failure(reply)
        answer = self._decode(reply, _Answer)
        if answer.errors:
            said = self._plain(answer.errors[0].message)
            raise RejectedError(f"{self._address.host} answered: {said}", reply.status_code, said)
        return self._decode(reply, _Data[shape]).data  # type: ignore[valid-type]

    async def tail(self, path: str, size: int) -> bytes:
        """The end of a download that GitHub redirects to, fetched without the token."""
        reply = await self._request("GET", httpx.URL(f"{self._root}{path}"), follow=False)
        if not reply.has_redirect_location:
            raise self._failure(reply)
        end = b""
        try:
            url = reply.url.join(reply.headers["location"])
            if url.scheme != "https" and (url.scheme, url.host) != _origin(self._root)[:2]:
                return b""
            async with asyncio.timeout(2 * _SECONDS):
                download = await self._http.send(httpx.Request("GET", url), stream=True)
                async with aclosing(download):
                    async for chunk in download.raise_for_status().aiter_bytes():
                        end = (end + chunk)[-size:]
        except (httpx.HTTPError, httpx.InvalidURL, TimeoutError):
            return b""
        return end

    async def close(self) -> None:
        await self._http.aclose()

    async def _page(self, url: httpx.URL, shape: type[T]) -> _Page[T]:
        kept: _Page[T] | None = self._kept.get(str(url))
        reply = await self._request("GET", url, etag=kept.etag if kept else "")
        if kept and reply.status_code == 304:
            return kept
        if not reply.is_success:
            raise self._failure(reply)
        following = reply.links.get("next", {}).get("url")
        value = self._decode(reply, shape)
        # A full last page can gain a successor without changing, so it is always read afresh.
        full = following is None and isinstance(value, list) and len(value) >= 100
        page = _Page(value, "" if full else reply.headers.get("etag", ""), following)
        self._kept.put(str(url), page)
        return page

    async def _request(
        self,
        method: str,
        url: httpx.URL,
        *,
        body: Mapping[str, object] | None = None,
        etag: str = "",
        follow: bool = True,
    ) -> httpx.Response:
        async with self._turn:
            reply = await self._send(method, url, body, etag)
            for _ in range(_REDIRECTS):
                # A renamed repository answers reads with 301 and writes with 307.
                if not reply.has_redirect_location or (reply.status_code == 302 and not follow):
                    break
                url = self._same_host(url, reply.headers["location"])
                reply = await self._send(method, url, body, etag)
            return reply

    async def _send(
        self, method: str, url: httpx.URL, body: Mapping[str, object] | None, etag: str
    ) -> httpx.Response:
        if self._clock.elapsed_ms() < self._paused_until:
            raise self._limited()
        self._token = self._token or await find_token(self._address)
        headers = _HEADERS | {"Authorization": f"Bearer {self._token.value}"}
        if etag:
            headers["If-None-Match"] = etag
        if body is not None and (early := self._next_write - self._clock.elapsed_ms()) > 0:
            await self._sleep(early / 1000)
        try:
            async with asyncio.timeout(2 * _SECONDS):
                async with self._http.stream(method, url, headers=headers, json=body) as coming:
                    reply = await self._received(coming)
        except (httpx.HTTPError, TimeoutError) as error:
            cause = self._plain(str(error)).rstrip(".") or "it took too long"
            raise UnavailableError(
                f"No answer from {self._address.api}: {cause}. Check the network and forge.api."
            ) from None
        finally:
            if body is not None:
                self._next_write = self._clock.elapsed_ms() + _WRITE_GAP_MS
        self._heed_limits(reply)
        return reply

    async def _received(self, coming: httpx.Response) -> httpx.Response:
        content = bytearray()
        async for chunk in coming.aiter_bytes():
            content += chunk
            if len(content) > LARGEST_REPLY_BYTES:
                raise UnavailableError(
                    f"{self._address.api} answered {coming.url.path} with over "
                    f"{LARGEST_REPLY_BYTES >> 20} MiB, which GitHub never does. Check forge.api."
                )
        coming.headers.pop("content-encoding", None)  # it is decoded already
        return httpx.Response(
            coming.status_code,
            headers=coming.headers,
            content=bytes(content),
            request=coming.request,
            extensions=coming.extensions,
        )

    def _heed_limits(self, reply: httpx.Response) -> None:
        retry = reply.headers.get("retry-after", "")
        reset = reply.headers.get("x-ratelimit-reset", "")
        spent = reply.headers.get("x-ratelimit-remaining") == "0"
        refused = reply.status_code == 429 or (
            reply.status_code == 403 and bool(retry or spent or "rate limit" in reply.text.lower())
        )
        if refused and retry.isdecimal():
            self._pause(int(retry))
        elif spent and reset.isdecimal():
            self._pause(int(reset) - self._clock.now_ms() // 1000)
        elif refused:
            self._pause(60 * 2**self._strikes)
        self._strikes = self._strikes + 1 if refused else 0
        if refused:
            raise self._limited()

    def _pause(self, seconds: int) -> None:
        self._paused_until = self._clock.elapsed_ms() + 1000 * max(
            1, min(seconds, _LONGEST_PAUSE_S)
        )

    def _limited(self) -> UnavailableError:
        seconds = -((self._clock.elapsed_ms() - self._paused_until) // 1000)
        return UnavailableError(
            f"The rate limit of {self._address.host} was reached. Requests resume in {seconds} s."
        )

    def _same_host(self, url: httpx.URL, link: str) -> httpx.URL:
        try:
            if _origin(found := url.join(link)) == _origin(self._root):
                return found
        except httpx.InvalidURL:
            pass
        raise ActorsError(
            f"{self._address.api} points to another server, which must not get the token. "
            "Set forge.api to the address that GitHub itself uses."
        )

    def _decode(self, reply: httpx.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(reply.content, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise UnavailableError(
                f"{self._address.api} did not answer as GitHub does ({self._plain(str(error))}). "
                "Check the network and forge.api."
            ) from None

    def _failure(self, reply: httpx.Response) -> ActorsError:
        status, host, name = reply.status_code, self._address.host, self._address.repository
        said = self._plain(_explanation(reply))
        what = f"{host} answered {reply.request.method} {reply.url.path} with {status} ({said})."
        if status >= 500 or status == 408:
            return UnavailableError(f"{what} Try again later.")
        fix = ""
        if status == 401:
            fix = f"Renew {self._token}: it is wrong or has expired."
            self._token = None  # so that a new login is noticed
        elif status == 403 and "x-github-sso" in reply.headers:
            fix = f"Authorize {self._token} for the organization's single sign-on."
        elif status == 403:
            needs = self._plain(reply.headers.get("x-accepted-github-permissions", ""))
            fix = f"Give {self._token} {needs or 'write access'} on {name}."
            if reply.url.path.endswith("/check-runs"):
                fix += " A fine-grained token cannot read checks; use a classic one, or `gh`'s."
        elif status == 404:
            fix = f"Check that {name} is the right repository, and that {self._token} may see it."
        return RejectedError(f"{what} {fix}".rstrip(), status, said)

    def _plain(self, text: str) -> str:
        """A server's words, fit for one line of a terminal or a log."""
        if self._token:
            text = text.replace(self._token.value, "***")
        return re.sub(r"[\x00-\x20\x7f-\x9f]+", " ", text).strip()[:300]


class _Detail(Struct):
    message: str = ""
    field: str = ""
    code: str = ""


class _Complaint(Struct):
    message: str
    errors: list[_Detail | str] = []


class _Answer(Struct):
    errors: list[_Detail] = []


class _Data(Struct, Generic[T]):
    data: T


def _explanation(reply: httpx.Response) -> str:
    try:
        complaint = msgspec.json.decode(reply.content, type=_Complaint)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return reply.reason_phrase
    details = (
        error if isinstance(error, str) else error.message or f"{error.field} {error.code}"
        for error in complaint.errors
    )
    return ": ".join([complaint.message, *details])


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port
