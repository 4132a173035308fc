"""A repository with a team, whose engine and scripted seats run in this process.

`up` works until only a seat or a person could go on, and stops. So each move of a test is followed
by a restart.
"""

from contextlib import asynccontextmanager

from actors.engine import open_engine
from actors.operations.acting import answering
from actors.orders.leases import leases_of
from actors.reducers.runs.replay import rebuild
from actors.reducers.team import moves
from actors.reducers.team.files.carried import Candidate, Content
from actors.root import open_project
from actors.team.files.keeping import checked, team_candidate
from tests.team.support import Crew

SEATS = {
    "bo": ("builder",),
    "ari": ("architecture-reviewer",),
    "adi": ("adversarial-reviewer",),
    "sec": ("security-reviewer",),
    "dee": ("deployment-engineer",),
    "ops": ("operations-controller",),
}
REVIEWERS = ("ari", "adi", "sec")

# `live` in the folder `outside` is the target. Each command notes itself in `did`.
DELIVERY = """
[team]

[process.implementation]
use = "sdlc.delivery"
checks = ["grep -q hello app.txt || { echo It does not greet.; exit 1; }"]
package = { run = "mkdir -p out && cp app.txt out/app", file = "out/app" }

[process.implementation.deploy]
target = "production"
run = 'cp "$ACTORS_RELEASE/app" %(outside)s/live && echo deploy >> %(outside)s/did'
prior = 'cat %(outside)s/live'
probe = 'cmp "$ACTORS_RELEASE/app" %(outside)s/live && test ! -e %(outside)s/down'
rollback = 'echo old > %(outside)s/live && echo rollback >> %(outside)s/did'
"""


class Shop(Crew):
    def __init__(self, folder, project):
        super().__init__(project)
        self.folder = folder

    async def hire(self):
        for name, roles in SEATS.items():
            await self.seat(name, *roles)
        await self.do(moves.Onboard("cert", "designer", ("evidence-certifier",)))
        await self.do(moves.Bind(seat="cert", role="evidence-certifier"))

    def skip(self, hours):
        now_ms = self.clock.now_ms
        self.clock.now_ms = lambda: now_ms() + hours * 3_600_000

    async def up(self):
        async with open_engine(self.project) as engine:
            await (await engine.dispatch()).until_idle()

    async def finish(self, seat, outcome="ok", files=None, **receipt):
        """Claim the seat's best item and submit it, with no engine. Returns the item."""
        item = await self.claim(seat)
        assert item, f"nothing for {seat}: {await self.waiting()}, {await self.lease()}"
        if files:
            contents = {name: Content(text.encode()) for name, text in files.items()}
            held = (self.project, self.seats[seat], item.id, item.fence)
            digest = await team_candidate(*held, Candidate(item.packet.base, contents))
            receipt |= {"candidate": digest, "subject": await checked(self.project, item, digest)}
        return await self.submit(seat, item, outcome, **receipt)

    async def work(self, seat, outcome="ok", files=None, **receipt):
        item = await self.finish(seat, outcome, files, **receipt)
        await self.up()
        return item

    async def review(self, **outcomes):
        for seat in REVIEWERS:
            await self.finish(seat, outcomes.get(seat, "pass"), summary=f"So says {seat}.")
        await self.up()

    async def until_granted(self):
        """Take T-1 through `sdlc.delivery` to where it asks for its grant."""
        await self.up()
        await self.work("bo", files={"app.txt": "hello\n"})
        await self.review()
        await self.work("cert", "certified")
        await self.work("dee")

    async def approve(self, order="T-1"):
        await answering.approve(self.project, order)
        await self.up()

    async def waiting(self):
        """The steps that have open items."""
        return sorted(it.packet.step for it in (await self.kernel.read()).items.values())

    async def lease(self, order="T-1"):
        return await leases_of(self.project).read(order)

    async def run(self, order="T-1"):
        return rebuild(await self.project.log.read(f"run/{(await self.lease(order)).run}"))


@asynccontextmanager
async def open_shop(folder, toml, store="", **order):
    """With the order T-1, and a seat for each role of `sdlc.delivery`."""
    (folder.outside / "live").write_text("old\n")
    folder.write("actors.toml", toml % {"outside": folder.outside})
    folder.write("actors.local.toml", store)
    folder.write(".gitignore", "out/\nactors.local.toml\n")
    folder.order("T-1", "Greet.\n\n## Acceptance\n\n- It says hello.\n", **order)
    folder.commit()
    async with open_project(folder.root) as project:
        await (shop := Shop(folder, project)).hire()
        yield shop
