"""`rpc` and `wasm` steps: a process of its own for each attempt."""

import asyncio
import os
import shlex
import sys
from collections.abc import Callable
from importlib.util import find_spec

from msgspec import json, structs

from actors.ports.executor import Stop
from actors.reducers.graph.format import Rpc, Wasm
from actors.reducers.runs.job import Failed, Job, Result
from actors.substrate.protocol import messages
from actors.substrate.protocol.call import Call
from actors.substrate.protocol.messages import Message, ProtocolError
from actors.substrate.protocol.peer import Peer
from actors.substrate.steps.child import Wired
from actors.substrate.steps.children import Turn
from actors.substrate.steps.endings import failed
from actors.substrate.steps.environment import BindingError, bind
from actors.substrate.steps.site import Site

_WASM_HOST = os.path.join(os.path.dirname(__file__), "wasm_host.py")
_WASM_TIMEOUT = "10m"
_NO_WASMTIME = "needs the extra `wasm`. In the checkout of actors: pip install '.[wasm]'"


class ProgramRunner:
    def __init__(self, site: Site) -> None:
        self._site = site

    def start(self, job: Job, done: Callable[[Result], None]) -> Stop:
        is_wasm = isinstance(job.node.impl, Wasm)
        if is_wasm and job.node.timeout is None:
            job = structs.replace(job, node=structs.replace(job.node, timeout=_WASM_TIMEOUT))
        call = Call(self._site, job, done)
        if is_wasm and not find_spec("wasmtime"):
            asyncio.get_running_loop().call_soon(call.finish, failed(job, "error", _NO_WASMTIME))
        else:
            _Program(self._site, call)
        return call.stop


class _Program(Peer):
    def __init__(self, site: Site, call: Call) -> None:
        self._call = call
        self._refusal: Failed | None = None
        super().__init__(site, call.job.folder)
        call.peer = self

    def cancel(self, call: Call) -> None:
        if self.calls:
            super().cancel(call)
        else:
            self.terminate()

    def _attach(self, stdin: int, stdout: int, stderr: int) -> None:
        # Only now, so that attempts which wait for their turn hold no copy of the state.
        if isinstance(self._call.job.node.impl, Wasm):
            self.take(self._call, workspace="/")
        else:
            self.take(self._call)
        super()._attach(stdin, stdout, stderr)

    def _launch(self, turn: Turn, wired: Wired, printed: int) -> int | str:
        job = self._call.job
        impl = job.node.impl
        assert isinstance(impl, Rpc | Wasm)
        try:
            own = bind(impl.env, self._site.given(job))
        except BindingError as error:
            self._refusal = Failed("error", str(error))
            return "stopped"
        if isinstance(impl, Rpc):
            script = impl.command
        else:
            # Renamed, so that a variable meant for the module does not steer its host.
            own = {b"ACTORS_WASM_" + name: value for name, value in own.items()}
            script = self._host_command(job, impl)
        env = self._site.environments.of(job, own)
        return turn.run(os.fsencode(script), self._folder, env, wired)

    def _host_command(self, job: Job, wasm: Wasm) -> str:
        variables = {name: f"ACTORS_WASM_{name}" for name in wasm.env}
        variables |= {name: name for name in job.node.secrets}
        if job.target:
            variables["ACTORS_TARGET"] = "ACTORS_TARGET"
        if job.key:
            variables["ACTORS_IDEMPOTENCY_KEY"] = "ACTORS_IDEMPOTENCY_KEY"
        if job.handover:
            variables["ACTORS_RELEASE"] = "ACTORS_RELEASE"
        grants = {"memory_mb": wasm.memory_mb, "folders": wasm.folders, "variables": variables}
        module = os.path.join(self._site.code_folder(job), wasm.module)
        words = [sys.executable, "-P", _WASM_HOST, module, json.encode(grants).decode()]
        return f"exec {shlex.join(words)}"

    def _printer(self) -> Call:
        return self._call

    def _answered(self, number: int, response: Message) -> None:
        call = self._call
        if number != call.id:
            raise ProtocolError(f"answered the id {number}, but that of `start` was {call.id}")
        if error := response.error:
            data = "" if error.data is None else error.data
            more = data if isinstance(data, str) else json.encode(data).decode()
            call.log(f"{error.message}\n{more}".rstrip("\n").encode() + b"\n", aside=True)
            result: Result = failed(call.job, "exit", f"reported the error {error.code}")
        else:
            result = messages.result_of(call.job, response.result)
        call.verdict = call.verdict or result
        call.stop_clock()
        self.dismiss()

    def _ended(self, ending: Result) -> None:
        self._call.finish(self._refusal or self._unanswered(self._call.job, ending))
