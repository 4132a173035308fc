"""Processor time of the graph compiler and interpreter alone: `python benchmarks/graph.py`."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

from msgspec import convert

from actors.reducers.graph.compiler import Plan, compile_document
from actors.reducers.graph.format import Document
from actors.reducers.graph.running.interpreter import Dispatch, Interpreter

SIZES = (200, 2_000, 20_000)
Json = dict[str, Any]
END = {"id": "end", "type": "end"}


def step(id: str, *needs: str) -> Json:
    return {"id": id, "type": "step", "writes": ["x"], "needs": needs}


def edge(source: str, to: str, outcome: str = "ok", port: str | None = None) -> Json:
    return {"from": source, "to": to, "outcome": outcome, "target_port": port}


def flow(nodes: list[Json], edges: list[Json]) -> Json:
    return {"kind": "flow", "start": nodes[0]["id"], "nodes": [*nodes, END], "edges": edges}


def flow_chain(ids: list[str]) -> Json:
    return flow([*map(step, ids)], [*map(edge, ids, [*ids[1:], "end"])])


def flow_fork(ids: list[str]) -> Json:
    fork = {"id": "fork", "type": "fork", "branches": ids}
    gather = {"id": "gather", "type": "gather", "ports": ids}
    edges = [edge("fork", id, id) for id in ids] + [edge(id, "gather", port=id) for id in ids]
    return flow([fork, *map(step, ids), gather], [*edges, edge("gather", "end")])


def loop(ids: list[str]) -> Json:
    turn = step("turn") | {"max_visits": len(ids)}
    return flow([turn], [edge("turn", "turn"), edge("turn", "end", "exhausted")])


def forking_loop(ids: list[str]) -> Json:
    graph = flow_fork(["a", "b"])
    graph["nodes"].append(step("turn") | {"max_visits": len(ids) // 3})
    graph["edges"][-1:] = edge("gather", "turn"), edge("turn", "fork")
    graph["edges"].append(edge("turn", "end", "exhausted"))
    return graph


def foreach(ids: list[str]) -> Json:
    each = {"id": "each", "type": "foreach", "graph": "item", "over": "ids", "as": "x"}
    nodes = [each | {"output": {"x": "x"}}]
    return {"kind": "dag", "state": {"ids": {"default": ids}}, "nodes": nodes}


def dag_fan(ids: list[str]) -> Json:
    return {"kind": "dag", "nodes": [*map(step, ids)]}


def dag_chain(ids: list[str], roots: tuple[str, ...] = ()) -> Json:
    links = [step(id, *roots, before) for before, id in pairwise(ids)]
    return {"kind": "dag", "nodes": [*map(step, roots), step(ids[0], *roots), *links]}


SHAPES: dict[str, Callable[[list[str]], Json]] = {
    "flow chain": flow_chain,
    "flow fork": flow_fork,
    "loop": loop,
    "loop of forks": forking_loop,
    "foreach": foreach,
    "dag fan": dag_fan,
    "dag chain": dag_chain,
    "dag chain, root first": partial(dag_chain, roots=("root",)),
    "dag chain, two roots": partial(dag_chain, roots=("root", "other")),
}


def document(main: Json, reducer: str) -> Document:
    main["state"] = main.get("state", {}) | {"x": {"reducer": reducer}}
    item = {"kind": "dag", "state": {"x": {}}, "nodes": [step("work")]}
    graphs = {"main": main, "item": item}
    return convert({"format": 1, "max_steps": 1_000_000, "graphs": graphs}, Document)


def run(plan: Plan, reads_state: bool) -> None:
    interpreter = Interpreter(plan, {})
    pending = deque(interpreter.start())
    while pending:
        dispatch = pending.popleft()
        if reads_state and isinstance(dispatch, Dispatch):
            dispatch.state()
        pending += interpreter.finish(dispatch.occurrence, "ok", {"x": 1})
    assert interpreter.result and interpreter.result.status == "succeeded", interpreter.result


def best_us(action: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.process_time()
        action()
        times.append(time.process_time() - began)
    return min(times) * 1e6


def main() -> None:
    print(f"Microseconds a step at {', '.join(f'{size:,}' for size in SIZES)} steps, best of 3")
    print(f"{'':22}{'run, add':>21}{'run, append':>21}{'compile':>21}")
    for name, shape in SHAPES.items():
        adds, appends, compiles = [], [], []
        for size in SIZES:
            ids = [f"s{index}" for index in range(size)]
            adding, appending = document(shape(ids), "add"), document(shape(ids), "append")
            compiles.append(best_us(partial(compile_document, adding), 3) / size)
            adds.append(best_us(partial(run, compile_document(adding), True), 3) / size)
            # Reading a list takes as long as the list, whoever holds it, so that is left out.
            appends.append(best_us(partial(run, compile_document(appending), False), 3) / size)
        print(f"{name:22}" + "".join(f"{us:7.1f}" for us in adds + appends + compiles))
    plan = compile_document(document(dag_chain(["a", "b"]), "add"))
    each_us = best_us(lambda: [Interpreter(plan, {}).result for _ in range(1000)], 3) / 1000
    print(f"Constructing an interpreter: {each_us:.1f} microseconds")


if __name__ == "__main__":
    main()
