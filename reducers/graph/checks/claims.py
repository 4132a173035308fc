"""Proves that a flow can't stall or double up, whatever outcomes its steps give.

A claim is the set of branches that a token answers for. Every port gets exactly one. A fork is
closed if a gather turns its branches back into the claim that entered it; then the fork and its
inside behave as one step. What remains hands each claim to exactly one consumer, without cycles,
so no choice can starve a gather.
"""

from collections import Counter
from typing import NoReturn

from msgspec import Struct

from actors.reducers.errors import InvalidError
from actors.reducers.graph.checks.findings import problem
from actors.reducers.graph.format import End, Fork, Gather
from actors.reducers.graph.plan import Vertex
from actors.reducers.graph.walks import reachable, reversed_links

MAX_EFFORT = 5_000_000

Atom = tuple[str, str]  # a fork and one of its branches
_ROOT: Atom = ("", "")  # the whole flow, which no fork encloses


class Claim(Struct, eq=False):
    """There is one object for each set of atoms.

    `source` is the node that first sends it; `fork`, the innermost that encloses all its atoms.
    """

    atoms: tuple[Atom, ...]
    source: str
    fork: str

    def __str__(self) -> str:
        if self.atoms == (_ROOT,):
            return "the main line"
        names = [f"{fork}.{branch}" for fork, branch in self.atoms[:3]]
        return f"branch {' + '.join(names)}{' + ...' if len(self.atoms) > 3 else ''}"


class Proof(Struct, frozen=True):
    """`claims` has each node's claims by port, and lists a claim's source before its holders."""

    claims: dict[str, list[Claim]]
    anchors: dict[str, str]


def prove(graph: str, vertices: dict[str, Vertex], start: str) -> Proof:
    """Raise InvalidError if the flow can't be shown to be safe."""
    return _Prover(graph, vertices).prove(start)


class _Prover:
    def __init__(self, graph: str, vertices: dict[str, Vertex]) -> None:
        self.graph = graph
        self.vertices = vertices
        self.targets = {
            id: [route.to for route in vertex.edges.values()] for id, vertex in vertices.items()
        }
        self.sources = reversed_links(self.targets)
        self.root = Claim((_ROOT,), "", "")
        self.interned = {self.root.atoms: self.root}
        self.arrived: dict[str, dict[int, Claim]] = {}
        self.ready: list[str] = []
        self.claims: dict[str, list[Claim]] = {}
        self.anchors: dict[str, str] = {}
        self.depths = {"": 0}
        self.closed: set[str] = set()
        self.effort = 0

    def prove(self, start: str) -> Proof:
        self._check_paths(start)
        self._send(self.root, start, 0)
        for id in self.ready:  # grows as we go
            self._visit(id)
        for id in self.arrived:
            if id not in self.claims:
                self._reject(
                    "stall",
                    id,
                    "would wait for ever: one of its ports is fed only after a gather that can't "
                    "fire. Feed each port from its own branch of a fork.",
                )
        self._check_exits()
        self._check_repeats()
        return Proof(self.claims, self.anchors)

    def _reject(self, code: str, node: str, text: str) -> NoReturn:
        raise InvalidError([problem(code, self.graph, node, text)])

    def _spend(self, node: str, effort: int) -> None:
        self.effort += effort
        if self.effort > MAX_EFFORT:
            self._reject(
                "too_complex",
                node,
                f"takes the check of this flow past {MAX_EFFORT:,} operations. Join branches with "
                "fewer, wider gathers, or move a part into its own graph and call that.",
            )

    def _check_paths(self, start: str) -> None:
        reached = reachable(self.targets, [start])
        for id in self.vertices:
            if id not in reached:
                text = f"can't be reached from the start, {start!r}. Lead to it, or remove it."
                self._reject("unreachable", id, text)
        ends = [id for id, vertex in self.vertices.items() if isinstance(vertex.node, End)]
        ending = reachable(self.sources, ends)
        for id in self.vertices:
            if id not in ending:
                self._reject("no_exit", id, "has no path to an end. Give its loop a way out.")

    def _visit(self, id: str) -> None:
        vertex = self.vertices[id]
        arrived = self.arrived[id]
        claims = self.claims[id] = [arrived[port] for port in range(vertex.ports)]
        claim = self._gather(id, claims) if isinstance(vertex.node, Gather) else claims[0]
        if isinstance(vertex.node, Fork):
            self.depths[id] = self.depths[claim.fork] + 1
        for outcome, route in vertex.edges.items():
            if isinstance(vertex.node, Fork):
                claim = self._claim(((id, outcome),), id)
            self._send(claim, route.to, route.port)

    def _send(self, claim: Claim, id: str, port: int) -> None:
        vertex = self.vertices[id]
        if isinstance(vertex.node, End) and claim is not self.root:
            text = f"ends the flow from {claim}, while others may be running. Gather them first."
            self._reject("open_branch", id, text)
        arrived = self.arrived.setdefault(id, {})
        if port not in arrived:
            arrived[port] = claim
            if len(arrived) == vertex.ports:
                self.ready.append(id)
        elif arrived[port] is not claim:
            self._reject_second(id, port, arrived[port], claim)

    def _reject_second(self, id: str, port: int, first: Claim, second: Claim) -> NoReturn:
        node = self.vertices[id].node
        if isinstance(node, Gather):
            self._reject(
                "duplicate_port",
                id,
                f"gets both {first} and {second} at its port {node.ports[port]!r}. Give each "
                "branch its own port, and each fork its own gather.",
            )
        origins, pending = {second}, [second]
        while pending:
            atoms = pending.pop().atoms
            self._spend(id, len(atoms))
            parents = {self._parent(fork) for fork, _ in atoms if fork} - origins
            origins |= parents
            pending += parents
        if first in origins:
            text = f"is entered again from {second}. Gather every branch before looping back."
            self._reject("reentry", id, text)
        self._reject(
            "shared_node",
            id,
            f"is shared by {first} and {second}. Give each its own node (both may call one "
            "graph), or gather them first.",
        )

    def _parent(self, fork: str) -> Claim:
        return self.claims[fork][0]

    def _claim(self, atoms: tuple[Atom, ...], source: str) -> Claim:
        if atoms not in self.interned:
            fork = self._enclosing([fork for fork, _ in atoms], source)
            self.interned[atoms] = Claim(atoms, source, fork)
        return self.interned[atoms]

    def _enclosing(self, forks: list[str], node: str) -> str:
        """The lowest common ancestor of `forks`, or "" if there is none."""
        common, hops = forks[0], len(forks)
        below: set[str] = set()  # forks known to lie inside `common`
        for fork in forks:
            while fork != common and fork not in below:
                if self.depths[fork] > self.depths[common]:
                    below.add(fork)
                    fork = self._parent(fork).fork
                else:
                    below.add(common)
                    common = self._parent(common).fork
                hops += 1
        self._spend(node, hops)
        return common

    def _gather(self, id: str, claims: list[Claim]) -> Claim:
        self.anchors[id] = self._enclosing([claim.fork for claim in claims], id)
        if not self.anchors[id]:
            text = "gathers something that is not a branch of a fork. Add a fork, or remove it."
            self._reject("no_anchor", id, text)
        added: set[Atom] = set()
        counts: Counter[str] = Counter()
        whole: set[str] = set()
        pending = list(claims)
        for claim in pending:  # grows as we go
            self._spend(id, len(claim.atoms))
            for atom in claim.atoms:
                if atom in added:
                    self._reject(
                        "stall",
                        id,
                        f"waits for {claim} at two ports, but it arrives only once. Lead "
                        "alternatives to the same port.",
                    )
                added.add(atom)
                fork = atom[0]
                counts[fork] += 1
                if fork and counts[fork] == len(self.targets[fork]):
                    whole.add(fork)
                    pending.append(self._parent(fork))
        result = self._claim(tuple(sorted(atom for atom in added if atom[0] not in whole)), id)
        self.closed.update(fork for fork in whole if self._parent(fork) is result)
        return result

    def _check_exits(self) -> None:
        exits: dict[Claim, str] = {}
        for id, claims in self.claims.items():
            if len(claims) == 1 and (id not in self.depths or id in self.closed):
                continue
            for claim in claims:
                if claim in exits:
                    self._reject(
                        "stall",
                        id,
                        f"competes with {exits[claim]!r} for {claim}, so a gather could wait for "
                        "ever. Lead every path of that branch to the same gather port.",
                    )
                exits[claim] = id

    def _check_repeats(self) -> None:
        for id, anchor in self.anchors.items():
            if self.vertices[id].ports == 1:
                # Backwards, since the anchor then bounds the search.
                before = reachable(self.sources, self.sources[id], avoiding=anchor)
                self._spend(id, len(before))
                if id in before:
                    self._reject(
                        "repeated_gather",
                        id,
                        f"could fire twice for one visit to the fork {anchor!r}. Move it out of "
                        "the loop, or loop back to the fork.",
                    )
