"""One attempt of an agent step, on its thread."""

import asyncio
import os
import shlex
import shutil
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from actors.reducers.agents.prompt import filled
from actors.reducers.agents.route import BUILT_IN
from actors.reducers.graph.format import Agent
from actors.reducers.masking import Masks
from actors.reducers.runs.job import Failed, Finished, Job, Result, Session, Stopped, Talk, Usage
from actors.substrate.agents import wording
from actors.substrate.agents.changes import Changes
from actors.substrate.agents.conversation import Conversation
from actors.substrate.agents.driver import Driver, Opened, Request, Totals
from actors.substrate.agents.drivers.acp import Acp
from actors.substrate.agents.drivers.claude import Claude
from actors.substrate.agents.drivers.codex import Codex
from actors.substrate.agents.drivers.command import Command
from actors.substrate.agents.errors import trouble
from actors.substrate.agents.meter import Meter
from actors.substrate.agents.results import NOT_RUNNABLE, missing, result_of
from actors.substrate.agents.settings import planted
from actors.substrate.disk.anchor import make_below
from actors.substrate.logins import for_agent, keys_in
from actors.substrate.steps.child import Captured, Ending
from actors.substrate.steps.children import Turn
from actors.substrate.steps.company import Reader
from actors.substrate.steps.endings import exit_code, exited, not_started, seconds, timed_out
from actors.substrate.steps.environment import BindingError, bind
from actors.substrate.steps.outputs import FileOutputs, OutputWriter
from actors.substrate.steps.site import Site

DRIVERS: dict[str | None, type[Driver]] = {
    "claude": Claude,
    "codex": Codex,
    "acp": Acp,
    "command": Command,
}
IDLE_TIMEOUT = "30m"  # an agent is silent while it thinks, and while a check runs
_HANDOFF_LINES = 60
_FAILURE_LINES = 200  # they are all that an agent sees of a failed check


class Attempt:
    """Make it on the event loop."""

    def __init__(self, site: Site, job: Job, reader: Reader | None) -> None:
        assert isinstance(job.node.impl, Agent)
        if job.node.idle_timeout is None:
            job = replace(job, node=replace(job.node, idle_timeout=IDLE_TIMEOUT))
        self._site = site
        self._job = job
        self._reader = reader
        self._loop = asyncio.get_running_loop()
        self._env: dict[bytes, bytes] = {}
        self._logins = Masks()
        self._deadline = 0.0

    @property
    def _agent(self) -> Agent:
        assert isinstance(self._job.node.impl, Agent)
        return self._job.node.impl

    @property
    def _talk(self) -> Talk:
        assert self._job.talk
        return self._job.talk

    @property
    def _command(self) -> str:
        route = self._talk.route
        usual = BUILT_IN.get(route.driver or "")
        return (route.command or (usual and usual.command) or "").strip()

    def perform(self, turn: Turn) -> Result:
        job, agent = self._job, self._agent
        if not job.talk or not self._command:
            fix = f"Set `driver` and `command` under [agents.{agent.agent}] in actors.toml."
            return Failed("unavailable", f"The agent {agent.agent} has no command. {fix}")
        given = self._site.given(job, _FAILURE_LINES)
        try:
            prompt = filled(agent.prompt, given)
            own = bind(job.talk.route.env | agent.env, given)
        except (ValueError, BindingError) as error:
            return Failed("error", str(error))
        scratch = f"{turn.scratch}.agent"
        declared = {*own, *map(str.encode, job.node.secrets)}
        env = self._site.environments.of(job, own)
        self._env = for_agent(env, job.talk.route.driver, declared, f"{scratch}/gh")
        self._logins = Masks(keys_in(self._env))
        self._deadline = time.monotonic() + seconds(job.node.timeout)
        outputs = FileOutputs(self._site.outputs.store, self._masks)
        log = OutputWriter(outputs, (job.run, job.step, job.attempt), self._site.log_bytes)
        try:
            turn.given_space(lambda: os.mkdir(scratch, 0o700))
            return self._converse(turn, log, self._request(prompt, scratch))
        except OSError as error:
            return not_started(job, error)
        finally:
            log.close()
            shutil.rmtree(scratch, ignore_errors=True)

    def _request(self, prompt: str, scratch: str) -> Request:
        agent, talk = self._agent, self._talk
        schema = wording.schema_of(self._job.node, agent) if agent.structured else None
        return Request(
            prompt,
            wording.rules(agent, schema, self._job.node.contract),
            self._job.folder,
            scratch,
            access="read" if agent.readonly else talk.route.permissions,
            allow=agent.allow,
            model=talk.route.model,
            schema=schema,
            most_usd=talk.most_usd,
        )

    def _converse(self, turn: Turn, log: OutputWriter, request: Request) -> Result:
        job, talk, outputs = self._job, self._talk, self._site.outputs
        kind = DRIVERS[talk.route.driver or "command"]
        trusting = job.in_worktree and not kind.ignores_settings and request.access != "bypass"
        if trusting and (files := planted(job.folder, self._site.root, self._env)):
            return Failed(
                "error",
                f"The agent {talk.agent} might obey {', '.join(files)}, which the worktree has "
                "but your checkout does not. Review it, and commit it yourself if you agree.",
            )
        goes_on = bool(talk.continues or talk.answer or talk.session)
        tail = outputs.read_tail(job.run, job.step, job.attempt, _HANDOFF_LINES) if goes_on else ""
        note = outputs.path(job.run, job.step, 0).with_suffix(".files")
        with suppress(OSError):
            make_below(outputs.store, note.parent)
        changes = Changes(job.folder, note, self._env, self._reader)
        changes.begin(first=not goes_on)
        result = None
        if kind.resumes and talk.session and talk.session.agent == talk.agent:
            log.write(b"[actors: resuming the conversation]\n")
            again = replace(request, prompt=wording.going_on(talk.answer), resume=talk.session.id)
            again = replace(again, earlier=talk.session.used)
            conversation, ending = self._start(turn, log, kind(again))
            result = self._judge(conversation, ending, changes)
            lost = isinstance(result, Failed) and result.cause in ("exit", "error", "stalled")
            if lost and not conversation.worked:
                result = None
        if result is None:
            if goes_on:
                log.write(b"[actors: starting a new conversation, with a handoff note]\n")
                prompt = wording.handoff(request.prompt, tail, changes.found(), talk.answer)
                request = replace(request, prompt=prompt)
            result = self._judge(*self._start(turn, log, kind(request)), changes)
        changes.end(finished=isinstance(result, Finished))
        return result

    def _start(self, turn: Turn, log: OutputWriter, driver: Driver) -> tuple[Conversation, Ending]:
        talk, meter = self._talk, Meter(self._talk.route, driver.request.earlier)
        session = driver.request.resume

        def heard(event: Opened | Totals) -> None:
            nonlocal session
            news: list[Session | Usage] = []
            if isinstance(event, Opened):
                session = event.session
            elif (more := meter.advance(event)) != Usage():
                news.append(more)
            else:
                return
            if session:
                news.append(Session(talk.agent, session, meter.used))
            # In one callback, so that an amount and the total that includes it are stored together.
            self._loop.call_soon_threadsafe(lambda: list(map(talk.heard, news)))

        grace_s = self._site.children.grace_s
        conversation = Conversation(driver, log, self._masked, heard, lambda: turn.stopped, grace_s)
        launch = driver.launch()
        for path, data in launch.files.items():
            Path(path).write_bytes(data)
        conversation.do(driver.begin())
        script = f"{self._command} {shlex.join(launch.arguments)}".rstrip()
        env = self._env | {os.fsencode(name): os.fsencode(v) for name, v in launch.env.items()}
        streams = Captured(
            [conversation.on_stdout, conversation.on_stderr],
            self._deadline - time.monotonic(),
            seconds(self._job.node.idle_timeout),
            conversation.feed,
        )
        ending = turn.run(script.encode(), self._job.folder, env, streams)
        conversation.finish(ending if isinstance(ending, int) else None)
        return conversation, ending

    def _judge(self, conversation: Conversation, ending: Ending, changes: Changes) -> Result:
        job, name, ended = self._job, self._talk.agent, conversation.ended
        if ending == "timeout":
            return timed_out(job, "timeout")
        if ending == "idle_timeout":
            return replace(timed_out(job, "idle_timeout"), cause="stalled")
        if not ended:
            if not isinstance(ending, int):
                return Stopped()
            if ending in NOT_RUNNABLE and not conversation.spoke:
                return Failed("unavailable", missing(name, self._command), ending)
            ended = trouble(conversation.stderr.decode(errors="replace"))
            if ended.how == "failed" or conversation.worked or not conversation.speaks_json:
                how = f"The agent {name} {exited(ending)} and gave no result."
                return Failed("exit", how, exit_code(ending))
        report = self._masks().fields(ended.report) if isinstance(ended.report, dict) else None
        ended = replace(ended, text=self._masked(ended.text), report=report)
        return result_of(job, ended, changes.found)

    def _masks(self) -> Masks:
        return self._site.outputs.masks() | self._logins

    def _masked(self, text: str) -> str:
        return self._masks().text(text)
