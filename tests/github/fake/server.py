"""The fake's HTTP: tokens, ETags, pages, faults, and the validation of each exchange."""

import hashlib
import json
import re
import socket
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.github.fake import openapi, shapes


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes
    status: int | None = None  # of the reply, if one was sent

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    status: int
    value: object = None
    headers: dict = field(default_factory=dict)
    paged: str | None = None  # the field that is cut into pages, if it is not the whole


@dataclass
class Fault:
    """`act(request, handle)` returns the Reply, or None to hang up."""

    method: str
    pattern: str
    act: Callable
    times: int


class Listener:
    """Serves `answer(request)`, which gives a status, headers and bytes, or None to hang up."""

    def __init__(self, answer):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def serve(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                request = Request(self.command, url.path, dict(parse_qsl(url.query)), headers, body)
                requests.append(request)
                with suppress(ConnectionError):  # the client may have been killed
                    if reply := answer(request):
                        request.status, headers, body = reply
                        self.send_response_only(request.status)
                        for name, value in (headers | {"Content-Length": len(body)}).items():
                            self.send_header(name, str(value))
                        self.end_headers()
                        self.wfile.write(body)

            do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._stopping = False
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping = True
        with suppress(OSError):
            socket.create_connection(self._server.server_address).close()
        self._thread.join()
        self._server.server_close()

    def _serve(self):
        while not self._stopping:
            self._server.handle_request()


class Server(Listener):
    """`routes` maps a method and the description's path to `handler(site, request, *parts)`."""

    def __init__(self, site, routes, graphql):
        self.site = site
        self.routes = routes
        self.graphql = graphql
        self.faults = []
        self.violations = []
        self.page_size = 100
        super().__init__(self._answer)

    def _answer(self, request):
        try:
            return (self._queried if request.path == "/api/graphql" else self._checked)(request)
        except Exception:
            self.violations.append(traceback.format_exc())
            return None

    def _queried(self, request):
        def handle():
            assert request.headers.get("authorization") == f"Bearer {self.site.token}"
            with self.site.lock:
                return self.graphql(self.site, request)

        fault = self._fault_for(request)
        reply = fault.act(request, handle) if fault else handle()
        return reply and (reply.status, reply.headers, json.dumps(reply.value).encode())

    def _checked(self, request):
        method = request.method
        template, handler, parts = self._route(request)
        query = tuple(request.query.items())
        self.violations += openapi.request_problems(method, template, query, request.body)

        def handle():
            if request.headers.get("authorization") != f"Bearer {self.site.token}":
                return Reply(401, shapes.error("Bad credentials"))
            if "/".join(parts[:2]) != self.site.repository:
                return Reply(404, shapes.error("Not Found"))
            with self.site.lock:
                return self._paged(request, handler(self.site, request, *parts[2:]))

        fault = self._fault_for(request)
        reply = fault.act(request, handle) if fault else handle()
        if reply is None:
            return None
        body = b"" if reply.value is None else json.dumps(reply.value).encode()
        self.violations += openapi.reply_problems(method, template, reply.status, body)
        headers = {"Content-Type": "application/json"} | reply.headers
        if method == "GET" and reply.status == 200:
            headers["ETag"] = f'W/"{hashlib.sha256(body).hexdigest()}"'
            if request.headers.get("if-none-match") == headers["ETag"]:
                return 304, {"ETag": headers["ETag"]}, b""
        return reply.status, headers, body

    def _route(self, request):
        for (method, template), handler in self.routes.items():
            pattern = "/api/v3" + re.sub(r"\{\w+\}", "([^/]+)", template)
            if method == request.method and (match := re.fullmatch(pattern, request.path)):
                return template, handler, [unquote(part) for part in match.groups()]
        raise LookupError(f"The fake has no {request.method} {request.path}")

    def _fault_for(self, request):
        for fault in self.faults:
            matches = fault.method == request.method and re.search(fault.pattern, request.path)
            if matches and fault.times:
                fault.times -= 1
                return fault
        return None

    def _paged(self, request, reply):
        items = reply.value[reply.paged] if reply.paged else reply.value
        if not isinstance(items, list):
            return reply
        size = min(int(request.query.get("per_page", 30)), self.page_size)
        page = int(request.query.get("page", 1))
        if len(items) > page * size:
            query = urlencode(request.query | {"page": page + 1})
            reply.headers["Link"] = f'<{self.url}{request.path}?{query}>; rel="next"'
        items = items[(page - 1) * size : page * size]
        reply.value = reply.value | {reply.paged: items} if reply.paged else items
        return reply
