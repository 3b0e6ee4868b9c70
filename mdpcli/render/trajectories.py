"""One episode as a chain of steps, with its return worked out."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding
from rich.text import Text

from mdpcli.model import Model
from mdpcli.render.numbers import number
from mdpcli.render.policies import runs
from mdpcli.render.returns import return_name, worked_sum
from mdpcli.render.text import GLUE, count, formula, glued, safe
from mdpcli.simulate.episodes import Rollout, Trajectory

MOST_LINKS = 20
FEWEST_REPEATS = 4  # Of one step, for them to be written once.


def trajectory_text(rollout: Rollout, episode: int, trajectory: Trajectory, pays: bool) -> Iterator[RenderableType]:
    facts = count(trajectory.length, "step") + (", cut short" if trajectory.truncated else "")
    if trajectory.final:
        facts += f", then a final {number(trajectory.final)}"
    yield Text.assemble((f"Episode {episode:,}", "bold"), (f"  {facts}", "dim"))
    yield Padding.indent(_chain(rollout.model, trajectory, pays), 2)
    if pays:
        yield Padding.indent(_working(rollout, trajectory), 2)


def _chain(model: Model, trajectory: Trajectory, pays: bool) -> Text:
    links: list[tuple[int, int]] = []  # A step, and how many times in a row it is made.
    for first, last in runs(trajectory.rows, trajectory.states[1:], trajectory.rewards)[: MOST_LINKS + 1]:
        times = last - first + 1
        links += [(first, times)] if times >= FEWEST_REPEATS else [(first, 1)] * times
    del links[MOST_LINKS:]
    chain = Text.assemble((glued(safe(model.states[trajectory.states[0]])), "bold"))
    for step, times in links:
        label = [] if model.is_chain else [Text(glued(safe(model.action_name(trajectory.rows[step]))), "cyan")]
        if pays:
            label.append(Text(number(trajectory.rewards[step], digits=4)))
        chain.append(" ")
        if label:
            chain += Text.assemble(("─", "dim"), GLUE, Text(f",{GLUE}").join(label), GLUE)
        chain += Text.assemble(("→", "dim"), GLUE, (glued(safe(model.states[trajectory.states[step + 1]])), "bold"))
        if times > 1:
            chain.append(glued(f" ({times:,} times)"), "dim")
    if rest := trajectory.length - sum(times for _, times in links):
        chain.append(" " + glued(f"... {rest:,} more"), "dim")
    return chain


def _working(rollout: Rollout, trajectory: Trajectory) -> RenderableType:
    criterion = rollout.model.criterion
    rewards, goes_on = trajectory.rewards.tolist(), len(trajectory.rows) < trajectory.length
    if trajectory.final is not None and not goes_on:
        rewards.append(trajectory.final)
    terms, value = worked_sum(rewards, criterion.gamma < 1, goes_on), number(trajectory.value)
    if criterion.average:
        terms = f"({terms}) / {rollout.max_steps:,}"
    working = "" if terms == value else f"{terms} ={GLUE}"
    return formula((f"{return_name(rollout.model)} = {working}", ""), (value, "bold"))
