"""Builds the model of a program, in doubles or Fractions, and finds what only shows then."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

import numpy as np

from mdpcli.diagnostics import Diagnostic, MdpError, SpecError
from mdpcli.lang.arithmetic import ZERO
from mdpcli.lang.evaluator import Notes
from mdpcli.lang.expressions import names_behind
from mdpcli.lang.program import Program, Space
from mdpcli.linalg.arrays import Mask, Numbers, mask_of, reduce_groups
from mdpcli.linalg.matrix import Sparse
from mdpcli.model import Dynamics, Model, Origin, Outcomes, Quantities, SparseDynamics, Start, assemble
from mdpcli.model.dynamics.factored import FactoredDynamics
from mdpcli.model.dynamics.flatten import MAX_EXACT_TRANSITIONS
from mdpcli.model.dynamics.stages import Stages
from mdpcli.model.variables import cell_states
from mdpcli.spec.variables import draws, layout
from mdpcli.spec.variables.tabulation import Tabulation, TabulationOptions
from mdpcli.spec.variables.tails import MOST_VALUE
from mdpcli.spec.variables.witnesses import Step, in_state


def build(program: Program) -> Model:
    """Raises `SpecError` with all that it finds; with nothing, if all has been reported before."""
    notes = Notes()
    program = _with_states(program, notes)
    states, (gamma, horizon, average) = program.space.states, program.objective.criterion
    _ends(program, notes, exact=False)
    steps = horizon or (np.inf if average or gamma == 1 else 1 / (1 - gamma))
    step = _step(program, TabulationOptions(notes, tails="long" if steps < MOST_VALUE else "whole"))
    dynamics, start, final = quantities = _quantities(program, step)
    if step.strays:
        # What strays is in the error only if the values are as small as was assumed, and it must hide no state.
        most = float(steps) * dynamics.reward_size.max() + (0 if final is None else np.abs(final).max())
        if most > MOST_VALUE or not dynamics.reachable(mask_of(start.states, len(states))).all():
            quantities = _quantities(program, step := _step(program, TabulationOptions(notes)))
    warnings = tuple(notes.warnings.values())
    origin = Origin(locate=lambda state: program.spans["variables"], warnings=warnings, irrational=notes.irrational)
    return assemble(states, step.names, quantities, partial(_in_fractions, program), program.objective, origin)


def _in_fractions(program: Program) -> Quantities:
    return _quantities(program, _step(program, TabulationOptions(Notes(), exact=True)))


def _quantities(program: Program, step: Step) -> Quantities:
    space = program.space
    dynamics: Dynamics = step.rows
    if step.stages:
        stages = Stages(space.shape, space.states.state_cell, tuple(step.matrices))
        factored = FactoredDynamics.of(step.rows, stages)
        dynamics = factored if step.strays else _without_cancelled(program, factored)
    elif space.states.state_cell is not None:
        dynamics = _leading_to_states(step.rows, space)
    return Quantities(dynamics, *_ends(program, Notes(), step.rows.moves.is_exact))


def _with_states(program: Program, notes: Notes) -> Program:
    space, lets = program.space, program.lets
    blocks = list(filter(None, program.actions + program.stages))
    is_foreign = any(b.names() - {*space.domains, *b.choose, *b.random, *b.let} for b in blocks)
    drawn = [(b, formula) for b in blocks for draw in b.random.values() for formula in draw.arguments + draw.values]
    if program.reachable or is_foreign or any(names_behind(f.tree, b.let) & {*b.random} for b, f in drawn):
        message = "cannot build a model with reachable, step, or draws and stages that need other draws"
        raise SpecError(Diagnostic("too-large", message, program.spans["variables"]))
    is_state = space.everywhere
    if program.where:
        is_state = space.evaluate(program.where, is_state, notes, lets).truth() & is_state
    if not is_state.any():
        message = "`where` holds for no combination of the variables"
        raise SpecError(Diagnostic("out-of-range", message, program.spans["where"]))
    ends = space.evaluate(program.terminal, is_state, notes, lets).truth() if program.terminal else ~is_state
    return program._replace(space=replace(space, is_state=is_state, is_acting=is_state & ~ends))


@np.errstate(all="ignore")
def _ends(program: Program, notes: Notes, exact: bool) -> tuple[Start, Numbers | None]:
    space, start, final = program.space, Start(), None
    if program.final:
        paid = space.evaluate(program.final, space.is_acting, notes, program.lets).finite()
        final = space.by_state(paid.where(space.is_acting, ZERO).real(exact))
    if program.start:
        found = [space.states.having(dict(enumerate(row))) for row in program.start.positions.tolist()]
        for row in program.start.positions[[not len(state) for state in found]][:1]:
            message = f"the start is {space.listed(row[None])[0]}, which `where` leaves out"
            raise SpecError(Diagnostic("unknown-state", message, program.spans["start"]))
        start = Start(np.concatenate(found), program.start.probability, explicit=True)
    return start, final


@np.errstate(all="ignore")
def _step(program: Program, options: TabulationOptions) -> Step:
    anywhere, near = [None] * (len(program.stages) + 1), options._replace(tails="near")
    try:
        return _tabulated(program, options, anywhere)
    except SpecError as error:
        drawn = [draw for block in filter(None, program.actions + program.stages) for draw in block.random.values()]
        if not any(map(draws.is_endless, drawn)) or all(code != "out-of-range" for code, *_ in error.diagnostics):
            raise
    _tabulated(program, near, anywhere)
    # Only far values of tails lead out of `where`, or to where a later stage leaves a range. So they are folded.
    space, insides = program.space, [program.space.is_state]
    for block in filter(None, reversed(program.stages)):
        stage = Tabulation(block, space, space.everywhere, near, inside=insides[0])
        insides.insert(0, space.along(stage.axes, stage.stays_inside()))
    return _tabulated(program, options, insides)


def _tabulated(program: Program, options: TabulationOptions, insides: Sequence[Mask | None]) -> Step:
    """`insides` is for the actions, and then for each stage."""
    space, problems, planned, tables = program.space, list[Diagnostic](), [], []
    for block in filter(None, program.actions):
        with _collecting(problems):
            planned.append(Tabulation(block, space, space.is_acting, options, partial(in_state, space), insides[0]))
    if problems:
        raise SpecError(*problems)
    if (most := sum(action.most_transitions for action in planned)) > options.limit:
        _check_size(program, sum(action.transitions() for action in planned), options.limit)
    for block in filter(None, program.stages if most > options.limit / 20 else ()):
        Tabulation(block, space, space.is_state, options)  # Rather than lay out so much, only to refuse a stage.
    for action in planned:
        with _collecting(problems):
            tables.append(action.table())
    if not tables:
        raise SpecError(*problems)
    _check_size(program, layout.size(space, tables), options.limit)
    step = Step(space, tables, *layout.lay_out(space, tables, is_chain="actions" not in program.spans))
    if len(tables) == len(program.actions):
        problems += _dead_ends(program, step)

    unknown: set[str] = set()  # Variables that a wrong stage would have changed.
    for stage, inside in zip(program.stages, insides[1:], strict=True):
        if stage is None:
            break
        count = len(step.stages)
        if not unknown & stage.names():
            with _collecting(problems):
                try:
                    step.add(Tabulation(stage, space, space.everywhere, options, inside=inside).table())
                except SpecError:  # It need only be right where play can bring it, which costs a pass to find out.
                    step.add(Tabulation(stage, space, step.reached(), options, step.whence, inside).table())
        unknown |= set(stage.next) if len(step.stages) == count else set()
    if len(step.stages) == len(program.stages) and (escape := step.escape()):
        message, help = f"{escape}, which `where` leaves out", "exclude this case with `when`, or change `next`"
        problems.append(Diagnostic("out-of-range", message, program.spans["where"], help))
    if problems or None in program.actions + program.stages:
        raise SpecError(*problems, *options.notes.warnings.values())
    return step


@contextmanager
def _collecting(problems: list[Diagnostic]) -> Iterator[None]:
    try:
        yield
    except SpecError as error:
        problems += error.diagnostics


def _check_size(program: Program, size: float, limit: int) -> None:
    if size > limit:
        states = f"{len(program.space.states):,} states"
        message = f"{states} with their actions make some {size:.3g} transitions; the limit is {limit:,}"
        help = "make the ranges smaller, or move the draws to stages under `then`, which are not multiplied out"
        raise SpecError(Diagnostic("too-large", message, program.spans["variables"], help))


def _dead_ends(program: Program, step: Step) -> Iterator[Diagnostic]:
    if len(stuck := np.flatnonzero(step.rows.pairs.terminal & step.space.by_state(step.space.is_acting))):
        others = f", nor in {len(stuck) - 1:,} more" * (len(stuck) > 1)
        message = f"no action is available in state {step.space.states[stuck[0]]}{others}"
        help = "add an action such as `wait: {}`, or make it terminal, or leave it out with `where`"
        yield Diagnostic("dead-end", message, program.spans["actions"], help)


def _leading_to_states(rows: SparseDynamics, space: Space) -> SparseDynamics:
    def renumbered(moves: Sparse) -> Sparse:
        return moves._replace(target=cell_states(space.shape, space.states.state_cell)[moves.target])

    joint = rows.joint and (lambda: Outcomes(renumbered(rows.all_outcomes.moves), rows.all_outcomes.reward))
    return replace(rows, moves=renumbered(rows.moves), joint=joint)


def _without_cancelled(program: Program, dynamics: FactoredDynamics) -> FactoredDynamics:
    """A step whose blocks surely cancel, such as a fee and its refund, never pays. Only Fractions can tell."""
    rows = dynamics.actions
    if rows.gross_reward is None:
        return dynamics
    free = np.flatnonzero((rows.reward_size > 0) & (np.abs(rows.reward) <= rows.rounding * rows.reward_size))
    with suppress(MdpError):  # Too large to tell. The sizes are then merely cautious.
        if len(free):
            moves, paid = dynamics.multiplied_out(free, MAX_EXACT_TRANSITIONS)
            free = free[~reduce_groups(np.logical_or, paid != 0, moves.first)]
        if len(free) and not rows.moves.is_exact:
            free = free[_in_fractions(program).dynamics.reward_size[free] == 0]
        if len(free):
            reward, size = rows.reward.copy(), rows.reward_size.copy()
            reward[free] = size[free] = size[free] * 0
            return replace(dynamics, actions=replace(rows, reward=reward, gross_reward=size))
    return dynamics
