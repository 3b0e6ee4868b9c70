"""Commands say the same of a model whose pairs cannot be listed as of its sparse table."""

import csv
import io
import re
from pathlib import Path

import pytest

import mdpcli
from mdpcli.api import insight
from mdpcli.api.loading import load_text
from mdpcli.model import model as models
from mdpcli.runtime.progress import listening
from mdpcli.spec import loader
from tests.model.unlisted import Unlisted

CRITERIA = ["gamma: 0.9", "horizon: 6", "criterion: average"]
# `also` ties with `wait` everywhere.
SHOP = """
params: {fee: 2}
variables: {n: 0..49}
start: {n: 3}
actions:
  wait: {random: {d: "uniform(0, 3)"}, cost: "n / 7 + 9 * max(d - n, 0)", next: {n: "max(n - d, 0)"}}
  also: {random: {d: "uniform(0, 3)"}, cost: "n / 7 + 9 * max(d - n, 0)", next: {n: "max(n - d, 0)"}}
  buy:
    choose: {k: 1..12}
    when: n + k <= 49
    cost: fee + k * 1.01 + n / 7
    next: {n: n + k}
policies: {idle: wait}
expect:
  - {state: n=49, action: also}
  - {state: n=0, policy: idle, action: wait}
  - {at_least: 0}
"""
PLAN = "".join(f"n={n}: {'{buy(k=3): 0.25, wait: 0.75}' if n < 4 else 'wait'}\n" for n in range(50))

# Those that write every pair come last.
COMMANDS = [
    "solve",
    "solve --state n=30 --state n=2 --q",
    "solve --method value-iteration --state n=1",
    "solve --trace --state n=1",
    "evaluate",
    "evaluate --policy wait",
    "evaluate --policy plan.yaml --q --state n=1",
    "rollout --episodes 30 --seed 1 --max-steps 50",
    "rollout --episodes 30 --seed 1 --max-steps 50 --policy plan.yaml",
    "explain n=2",
    "explain n=2 --policy plan.yaml",
    "show --state n=48 --state n=1",
    "compare --policy idle --policy plan.yaml --policy optimal",
    "score n=0 buy(k=2) n=2 wait n=1",
    "sweep --set fee=2,2.001,9,30",
    "solve --q",
    "show",
]
OF_THE_METHOD = {"method", "iterations", "error_bound", "bias_error", "start_error", "deviation_error", "factoring"}


@pytest.fixture
def hide(monkeypatch, mdp):
    Path("plan.yaml").write_text(PLAN)

    def hiding(may_list_all=False):
        assemble = loader.assemble

        def hidden(states, actions, doubles, *rest):
            dynamics = Unlisted(doubles.dynamics, may_list_all=may_list_all)
            return assemble(states, actions, doubles._replace(dynamics=dynamics), *rest)

        monkeypatch.setattr(loader, "assemble", hidden)
        monkeypatch.setattr(models, "FEW_PAIRS", 320)
        monkeypatch.setattr(models, "MOST_PAIRS", 320)
        monkeypatch.setattr(insight, "UNIFORM_PAIRS", 320)

    return hiding


def leaves(data):
    """Keys and values in their order, with numbers as doubles."""
    if isinstance(data, dict):
        return leaves([[key, value] for key, value in data.items() if key not in OF_THE_METHOD])
    if isinstance(data, list):
        return [leaf for item in data for leaf in leaves(item)]
    return [float(data) if re.fullmatch(r"-?[\d.]+(e-?\d+)?", str(data)) else data]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_says_the_same(mdp, hide, command, criterion):
    if criterion == "criterion: average" and ("--trace" in command or "--method" in command):
        pytest.skip("the textbook's methods for a gain work on the graph")
    Path("shop.yaml").write_text(criterion + SHOP)
    name, *rest = command.split()

    def outputs():
        text, data, table = (mdp(name, "shop.yaml", *rest, "--format", kind) for kind in ("table", "json", "csv"))
        assert (text.code, data.code, table.code) == (0, 0, 0), text.err
        lines = [line for line in text.out.splitlines() if line and not re.match("Proven|One factor|A backup", line)]
        return lines, leaves([data.json, list(csv.reader(io.StringIO(table.out)))])

    text, data = outputs()
    hide(may_list_all=command in COMMANDS[-2:])
    hidden_text, hidden_data = outputs()
    assert hidden_text == text
    assert hidden_data == [pytest.approx(leaf, 2e-6, 2e-6) if isinstance(leaf, float) else leaf for leaf in data]


@pytest.mark.parametrize("criterion", CRITERIA)
def test_files_and_checks(mdp, hide, criterion):
    Path("shop.yaml").write_text(criterion + SHOP)
    mdp("solve", "shop.yaml", "--save-policy", "sparse.yaml")
    hide()
    assert mdp("solve", "shop.yaml", "--save-policy", "hidden.yaml", "--plot", "values.png").code == 0
    assert Path("hidden.yaml").read_text() == Path("sparse.yaml").read_text()
    gap = mdp("compare", "shop.yaml", "--policy", "hidden.yaml", "--format", "json").json["policies"]["hidden.yaml"]
    assert gap["gap"] == 0
    assert mdp("validate", "shop.yaml").code == mdp("test", "shop.yaml").code == 0
    assert "has no action for n=38, n=39" in mdp("evaluate", "shop.yaml", "--policy", "buy(k=12)").err


def test_the_uniform_policy_is_not_listed_unasked(mdp, hide):
    Path("shop.yaml").write_text(CRITERIA[0] + SHOP)
    hide()
    ran = mdp("compare", "shop.yaml", "--format", "json")
    assert ran.code == 0 and ran.json["policies"]["uniform"]["code"] == "too-large"
    assert ran.json["policies"]["idle"]["gap"] > 0


def test_show_describes_the_factors(mdp, hide):
    Path("shop.yaml").write_text(CRITERIA[0] + SHOP)
    hide()
    assert "One factor.\nA backup costs little.\n" in mdp("show", "shop.yaml").out
    assert mdp("show", "shop.yaml", "--state", "n=0", "--format", "json").json["factoring"][0] == "One factor."


def test_states_out_of_order_keep_their_own_steps(mdp):
    Path("shop.yaml").write_text(CRITERIA[1] + SHOP)
    whole = mdp("solve", "shop.yaml", "--format", "json").json["policy_by_step"]
    some = mdp("solve", "shop.yaml", "--state", "n=30", "--state", "n=0", "--format", "json").json["policy_by_step"]
    assert some == [{state: step[state] for state in ("n=30", "n=0")} for step in whole]


@pytest.mark.parametrize("criterion", ["gamma: 0.9", "criterion: average"])
def test_progress_gives_a_shrinking_bound(hide, criterion):
    hide()
    said = []
    with listening(lambda activity, _: said.append(activity)):
        result = mdpcli.solve(load_text(criterion + SHOP))
    bounds = [float(line.split()[-1]) for line in said if line.startswith("solving, error at most")]
    assert bounds == sorted(bounds, reverse=True) and bounds[0] > 1e-3 and result.error_bound <= bounds[-1] < 1e-6
