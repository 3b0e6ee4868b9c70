"""Builds the model from the blocks that were read, in doubles or Fractions, and finds what only shows then."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdpcli.diagnostics import Diagnostic, SpecError
from mdpcli.linalg.arrays import INDEX, indices
from mdpcli.linalg.matrix import Sparse, stacked
from mdpcli.model import (
    Dynamics,
    Model,
    Names,
    Objective,
    Origin,
    Outcomes,
    Pairs,
    Quantities,
    SparseDynamics,
    Start,
    assemble,
)
from mdpcli.model.dynamics.factored import FactoredDynamics
from mdpcli.model.dynamics.flatten import MAX_EXACT_TRANSITIONS
from mdpcli.model.dynamics.stages import Stage, Stages
from mdpcli.model.outcomes import joined
from mdpcli.spec import limits
from mdpcli.spec.reading import Fields, Reading
from mdpcli.spec.variables import layout, witnesses
from mdpcli.spec.variables.arithmetic import UNIT, ZERO, Number
from mdpcli.spec.variables.blocks import Block
from mdpcli.spec.variables.rewards import without_cancelled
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


def build(plan: Plan) -> Model:
    """Raises `SpecError` with all that it finds; with nothing, if all has been reported before."""
    quantities, actions = _quantities(plan, exact=False)
    objective = Objective(plan.reading.criterion, plan.reading.minimize, is_stated=False)
    origin = Origin(locate=lambda state: plan.top["variables"].key.span)
    return assemble(plan.space.states, actions, quantities, partial(_in_fractions, plan), objective, origin)


def _in_fractions(plan: Plan) -> Quantities:
    return _quantities(plan, exact=True)[0]


@np.errstate(all="ignore")
def _quantities(plan: Plan, exact: bool) -> tuple[Quantities, Names | None]:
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
    laid = layout.lay_out(space, tables, is_chain="actions" not in plan.top)
    if len(tables) == len(plan.actions):
        problems += _dead_ends(plan, laid.rows.pairs)
    stages = _tabulate_stages(plan, laid, problems, exact)
    if len(stages) == len(plan.stages):
        problems += _escapes(plan, laid, sound, stages)
    if problems or None in (*plan.actions, *plan.stages):
        raise SpecError(*problems)
    dynamics: Dynamics = laid.rows
    if stages:
        factored = FactoredDynamics.of(laid.rows, Stages(space.shape, space.states.state_cell, tuple(stages)))
        dynamics = without_cancelled(factored, None if exact else partial(_in_fractions, plan))
    elif space.states.state_cell is not None:
        dynamics = _leading_to_states(laid.rows, space)
    final = None if plan.final is None else space.by_state(plan.final.real(exact))
    return Quantities(dynamics, plan.start, final), laid.actions


def _leading_to_states(rows: SparseDynamics, space: Space) -> SparseDynamics:
    def renumbered(moves: Sparse) -> Sparse:
        return moves._replace(target=space.states.state_at.ravel()[moves.target])

    joint = rows.joint and (lambda: Outcomes(renumbered(rows.all_outcomes.moves), rows.all_outcomes.reward))
    return replace(rows, moves=renumbered(rows.moves), joint=joint)


def _check_size(plan: Plan, tables: list[Table], exact: bool) -> None:
    size, limit = layout.size(plan.space, tables), MAX_EXACT_TRANSITIONS if exact else limits.BLOCK_OUTCOMES
    if size > limit:
        message = (
            f"{len(plan.space.states):,} states with their actions make {size:,} transitions; the limit is {limit:,}"
        )
        help = "make the ranges smaller, or move the draws to stages under `then`, which are not multiplied out"
        raise SpecError(Diagnostic("too-large", message, plan.top["variables"].key.span, help))


def _tabulate_stages(plan: Plan, laid: layout.Layout, problems: list[Diagnostic], exact: bool) -> list[Stage]:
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
                whence = partial(witnesses.after_action, space, laid, stages, space.axes(block.words))
                table = tabulate(block, space, witnesses.reached(space, laid, stages), whence, exact)
            except SpecError as error:
                problems += error.diagnostics
                unknown |= set(block.next)
                continue
        stages.append(_as_stage(table))
    return stages


def _as_stage(table: Table) -> Stage:
    """Combinations that play never brings here stay where they are."""
    rows, pairs = table.rows, table.rows.pairs
    if not pairs.terminal.any():
        return Stage(table.axes, rows)
    idle = indices(np.flatnonzero(pairs.terminal))
    order = indices(np.argsort(np.append(pairs.row_state, idle)))
    one, zero = (np.repeat(number.real(rows.moves.is_exact), len(idle)) for number in (UNIT, ZERO))
    staying = Outcomes(Sparse(np.arange(len(idle) + 1), idle, one), zero)
    reward, size = (np.append(own, zero)[order] for own in (rows.reward, rows.reward_size))
    moves, whole = stacked([rows.moves, staying.moves]).take(order), Pairs(np.arange(len(order) + 1, dtype=INDEX))
    joint = rows.joint and (lambda: joined([rows.all_outcomes, staying]).take(order))
    return Stage(table.axes, SparseDynamics(whole, moves, reward, size, rows.rounding, joint))


def _dead_ends(plan: Plan, pairs: Pairs) -> list[Diagnostic]:
    stuck = np.flatnonzero(pairs.terminal & plan.space.by_state(plan.space.is_acting))
    if not len(stuck):
        return []
    others = f", nor in {len(stuck) - 1:,} more" * (len(stuck) > 1)
    message = f"no action is available in state {plan.space.states[stuck[0]]}{others}"
    help = "add an action such as `wait: {}`, or make it terminal, or leave it out with `where`"
    return [Diagnostic("dead-end", message, plan.top["actions"].key.span, help)]


def _escapes(plan: Plan, laid: layout.Layout, actions: Sequence[Block], stages: Sequence[Stage]) -> list[Diagnostic]:
    """Steps that end in a combination that `where` leaves out."""
    if plan.space.states.state_cell is None:
        return []
    step = witnesses.escape(plan.space, laid, actions, list(zip(filter(None, plan.stages), stages, strict=True)))
    help = "exclude this case with `when`, or change `next`"
    return (
        [Diagnostic("out-of-range", f"{step}, which `where` leaves out", plan.top["where"].span, help)] if step else []
    )
