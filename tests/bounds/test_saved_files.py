"""Files as people save and type them."""

import unicodedata

import pytest

from actors.reducers.agents.prompt import filled
from actors.reducers.errors import InvalidError
from actors.reducers.orders.scheduling.rank import rank
from tests.bounds.parsers import configuration, graph, order, sample


@pytest.mark.parametrize("name", ["ours.md", "backlog.md", "wiki.md"])
def test_an_unseen_change_does_not_redefine_an_order(name):
    text = sample(name).decode()
    for saved in (
        unicodedata.normalize("NFD", text),
        text.replace("é ", "é\xa0"),
        "\ufeff" + text.replace("\n", " \r\n"),
    ):
        assert saved != text and order(saved.encode()).digest == order(sample(name)).digest


def test_a_status_in_full_width_letters():
    assert order("---\nstatus: \uff52\uff45\uff41\uff44\uff59\n---\n".encode()).standing == "ready"


@pytest.mark.parametrize("typed", ["HIGH", "high.", "\uff48\uff49\uff47\uff48"])
def test_a_priority_however_it_is_typed(typed):
    ranks = [rank(order(f"---\npriority: {it}\n---".encode())) for it in (typed, "high", "medium")]
    assert ranks[0] == ranks[1] < ranks[2]


@pytest.mark.slow
def test_an_unclear_date_of_creation_is_named_but_holds_nothing_back(project):
    project.write("actors.toml", 'process.implementation.run = "true"')
    project.order("T-1", created_date="03/06/2025")
    project.order("T-2", created_date="2025-06-03")
    project.commit()
    [warning] = project.json("check")["problems"]
    assert (warning["code"], warning["where"]) == ("unclear_date", "work/T-1.md")


def test_a_whole_number_may_have_a_point():
    data = sample("graph.json")
    pointed = data.replace(b'"max_visits": 3', b'"max_visits": 3.0').replace(b": 1,", b": 1.0,")
    assert graph(pointed).digest == graph(data).digest
    with pytest.raises(InvalidError, match=r"whole number, but found 3\.5"):
        graph(data.replace(b'"max_visits": 3', b'"max_visits": 3.5'))


@pytest.mark.parametrize(
    ("read", "text", "said"),
    [
        (configuration, "[engine]\njobs =\xa08", "actors.toml:2: .*no-break space"),
        (configuration, "[budget]\nday_usd =\xa08", "no-break space"),
        (configuration, "[orders]\ndir = \u201cwork\u201d", "curly quote"),
        (configuration, "[engine]\rjobs = 8\r", "CR alone"),
        (configuration, '[orders]\r\ndir = "work\r\n', "Close the quotes"),
        (configuration, "```toml\n[engine]\n```", "Markdown"),
        (graph, '```json\n{"format": 1}\n```', "g.json:1: .*Markdown"),
        (graph, " \n", "g.json: The file is empty"),
    ],
)
def test_a_refusal_names_what_is_hard_to_see(read, text, said):
    with pytest.raises(InvalidError, match=said):
        read(text.encode())


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("stat.x", "state.x"), ("Order.title", "order.title"), ("faliure.step", "failure.step")],
)
def test_a_misspelled_placeholder_is_an_error_unless_it_is_escaped(typed, meant):
    process = '[process.a]\nagent = "claude"\nprompt = "Use {%s} and {status.code}"'
    with pytest.raises(InvalidError, match=f"Did you mean {{{meant}}}") as refused:
        configuration((process % typed).encode())
    assert len(refused.value.problems) == 1
    configuration((process % f"{{{typed}}}").encode())
    assert filled(f"{{{{{typed}}}}} {{{{x.y}}}}", {}) == f"{{{typed}}} {{{{x.y}}}}"
