"""Episodes as JSON and CSV."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdpcli.model import Model
from mdpcli.render.data import Columns, Encoded, json_numbers, json_strings
from mdpcli.render.returns import QUANTILES, quantiles
from mdpcli.simulate.episodes import Rollout, Trajectory

STEP_JSON = '{"state": %s, "action": %s, "reward": %s, "next": %s}'  # The general writer is slow for long episodes.


def rollout_json(rollout: Rollout, show: int) -> dict[str, Any]:
    def trajectory_json(trajectory: Trajectory) -> dict[str, Any]:
        state, action, reward, after = _steps(rollout.model, trajectory).values()
        actions = ["null"] * len(action) if rollout.model.is_chain else json_strings(action)
        steps = zip(json_strings(state), actions, json_numbers(np.array(reward)), json_strings(after), strict=True)
        return {
            "return": trajectory.value,
            "truncated": trajectory.truncated,
            **({} if trajectory.final is None else {"final": trajectory.final}),
            "steps": (Encoded(STEP_JSON % step) for step in steps),
        }

    return {
        "seed": rollout.seed,
        "episodes": rollout.episodes,
        "max_steps": rollout.max_steps,
        "mean_return": rollout.mean_return,
        "std_error": rollout.std_error,
        "interval": rollout.interval,
        "no_interval": rollout.margin.reason,
        "exact_value": rollout.exact_value,
        "exact_deviation": rollout.exact_deviation,
        "deviation_error": None if rollout.exact_deviation is None else rollout.exact.deviation.error,
        "truncated": rollout.truncated,
        "mean_steps": rollout.lengths.mean(),
        "quantiles": dict(zip(map(str, QUANTILES.values()), quantiles(rollout.returns), strict=True)),
        "trajectories": map(trajectory_json, rollout.trajectories(show)),
    }


def episodes_csv(rollout: Rollout) -> Columns:
    return {
        "episode": np.arange(1, rollout.episodes + 1),
        "return": rollout.returns,
        "steps": rollout.lengths,
        "truncated": rollout.cut_short,
    }


def steps_csv(rollout: Rollout, show: int) -> Iterator[Columns]:
    for position, trajectory in enumerate(rollout.trajectories(show)):
        steps = np.arange(len(trajectory.rows))
        yield {"episode": np.full_like(steps, position + 1), "step": steps, **_steps(rollout.model, trajectory)}


def _steps(model: Model, trajectory: Trajectory) -> dict[str, list[Any]]:
    names = model.states.take(trajectory.states)
    actions = [None] * len(trajectory.rows) if model.is_chain else model.actions.take(model.row_action[trajectory.rows])
    return {"state": names[:-1], "action": actions, "reward": trajectory.rewards.tolist(), "next": names[1:]}
