"""Builds the model from the blocks that were read, in doubles or Fractions, and finds what only shows then."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import INDEX, indices
from mdpcli.model import Model, Origin, Outcomes, Rows, Start
from mdpcli.model.flatten import MAX_EXACT_TRANSITIONS
from mdpcli.model.outcomes import UNPAID, joined, take, unpaid
from mdpcli.model.stages import Stage, Stages
from mdpcli.model.variables import Calls
from mdpcli.spec import limits
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.variables import layout, witnesses
from mdpcli.spec.variables.arithmetic import UNIT, ZERO, Number
from mdpcli.spec.variables.blocks import Block
from mdpcli.spec.variables.rewards import with_stage_rewards, without_cancelled
from mdpcli.spec.variables.space import Space
from mdpcli.spec.variables.tables import Table, tabulate


@dataclass(frozen=True, eq=False)
class Plan:
    """A spec as it was read. None stands for a block that is wrong, which has been reported."""

    reading: Reading
    top: Fields
    space: Space
    actions: Sequence[Block | None]
    stages: Sequence[Block | None]
    start: Start
    final: Number | None


@np.errstate(all="ignore")
def build(plan: Plan, exact: bool = False) -> Model:
    """Raises `SpecError` with all that it finds; with nothing, if all has been reported before."""
    space, problems, tables, sound = plan.space, [], [], []
    for block in filter(None, plan.actions):
        try:
            tables.append(tabulate(block, space, space.is_acting, partial(witnesses.in_state, space, block), exact))
            sound.append(block)
        except SpecError as error:
            problems += error.diagnostics
    if not tables:
        raise SpecError(*problems)
    _check_size(plan, tables, exact)
    rows, row_action, joint = layout.lay_out(space, tables)
    model = Model(
        space.states,
        Calls(name for table in tables for name in table.actions),
        row_action,
        rows,
        plan.reading.criterion,
        plan.reading.minimize,
        is_chain="actions" not in plan.top,
        start=plan.start if exact else plan.start._replace(probability=plan.start.probability.astype(float)),
        final=None if plan.final is None else space.by_state(plan.final.real(exact)),
        joint=None if not plan.stages and all(table.pays_its_mean for table in tables) else joint,
        exact=partial(build, plan, exact=True),
        origin=Origin(locate=lambda state: plan.top["variables"].key.span),
    )
    if len(tables) == len(plan.actions):
        problems += _dead_ends(plan, model)
    stages = _tabulate_stages(plan, model, problems, exact)
    if len(stages) == len(plan.stages):
        problems += _escapes(plan, model, sound, stages)
    if problems or None in (*plan.actions, *plan.stages):
        raise SpecError(*problems)
    if stages:
        staged = Stages(space.shape, space.states.state_cell, tuple(stages))
        model = replace(model, stages=staged, rows=with_stage_rewards(space, rows, staged))
        return without_cancelled(model)
    if space.states.state_cell is None:
        return model
    state_at = space.states.state_at.ravel()

    def joint_of_states() -> Outcomes:
        outcomes = joint()
        return outcomes._replace(target=state_at[outcomes.target])

    return replace(model, rows=replace(rows, target=state_at[rows.target]), joint=model.joint and joint_of_states)


def _check_size(plan: Plan, tables: list[Table], exact: bool) -> None:
    size, limit = layout.size(plan.space, tables), MAX_EXACT_TRANSITIONS if exact else limits.BLOCK_OUTCOMES
    if size > limit:
        message = (
            f"{len(plan.space.states):,} states with their actions make {size:,} transitions; the limit is {limit:,}"
        )
        help = "make the ranges smaller, or move the draws to stages under `then`, which are not multiplied out"
        raise SpecError(Diagnostic("too-large", message, plan.top["variables"].key.span, help))


def _tabulate_stages(plan: Plan, model: Model, problems: list[Diagnostic], exact: bool) -> list[Stage]:
    """Those that are right. A stage need only be right for the cells that play can bring to it."""
    space, stages = plan.space, list[Stage]()
    unknown: set[str] = set()  # Variables that a wrong stage would have changed.
    for block in plan.stages:
        if block is None:
            break
        if unknown & block.words.used:
            unknown |= set(block.next)
            continue
        try:
            # Following play costs a pass over all cells, and is seldom needed.
            table = tabulate(block, space, Space.of(space.domains).is_state, lambda combination: "", exact)
        except SpecError:
            try:
                whence = partial(witnesses.after_action, space, model, stages, space.axes(block.words))
                table = tabulate(block, space, witnesses.reached(space, model, stages), whence, exact)
            except SpecError as error:
                problems += error.diagnostics
                unknown |= set(block.next)
                continue
        stages.append(_as_stage(table))
    return stages


def _as_stage(table: Table) -> Stage:
    """Combinations that play never brings here stay where they are."""
    rows = table.rows
    if not rows.terminal.any():
        return Stage(table.axes, rows, table.joint)
    idle = indices(np.flatnonzero(rows.terminal))
    order = np.argsort(np.append(rows.row_state, idle))
    one, zero = (np.repeat(number.real(rows.is_exact), len(idle)) for number in (UNIT, ZERO))

    def filled(outcomes: Outcomes) -> Outcomes:
        staying = Outcomes(np.arange(len(idle) + 1), idle, one, zero if len(outcomes.reward) else UNPAID)
        return take(joined([outcomes, staying]), order)

    moves = filled(unpaid(rows))
    reward, size = (np.append(own, zero)[order] for own in (rows.reward, rows.size_of_reward))
    whole = Rows(np.arange(len(order) + 1, dtype=INDEX), *moves[:3], reward, size, rows.rounding)
    return Stage(table.axes, whole, lambda: filled(table.joint()))


def _dead_ends(plan: Plan, model: Model) -> list[Diagnostic]:
    stuck = np.flatnonzero(model.rows.terminal & plan.space.by_state(plan.space.is_acting))
    if not len(stuck):
        return []
    others = f", nor in {len(stuck) - 1:,} more" * (len(stuck) > 1)
    message = f"no action is available in state {model.states[stuck[0]]}{others}"
    help = "add an action such as `wait: {}`, or make it terminal, or leave it out with `where`"
    return [Diagnostic("dead-end", message, plan.top["actions"].key.span, help)]


def _escapes(plan: Plan, model: Model, actions: Sequence[Block], stages: Sequence[Stage]) -> list[Diagnostic]:
    """Steps that end in a combination that `where` leaves out."""
    if plan.space.states.state_cell is None:
        return []
    step = witnesses.escape(plan.space, model, actions, list(zip(filter(None, plan.stages), stages, strict=True)))
    help = "exclude this case with `when`, or change `next`"
    return (
        [Diagnostic("out-of-range", f"{step}, which `where` leaves out", plan.top["where"].span, help)] if step else []
    )
