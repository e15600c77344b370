"""The quadratic program of `mpc`, and the planner that solves it in each tick.

The variables x are the changes of the model's input from its last value, at a few knots. The input
is linear between the knots. With the free response f, the set-point r and the step response's
matrix S, the predicted temperature is T = f + S·x, and the program is

    minimise Σ (r − T)² + λ·Σ Δw²    subject to the power range, the ramp limit and T ≤ maximum

The sums cover every tick of the horizon. T is sampled at ticks whose spacing grows with the time.
"""

import math
from dataclasses import dataclass

import numpy as np

from ..base.arrays import Array, Indices, Matrix, Vector
from ..jit import Buffer
from ..sim.signals import Signals
from .active_set import ActiveSetSolver
from .model_following import Planner
from .plan_limits import PlanLimits
from .predictor import Predictor

KNOT_COUNT, MAX_POINT_COUNT = 8, 20

FEASIBILITY_MARGIN_K = 0.01


@dataclass(frozen=True)
class MpcProblem:
    """Minimise Σ weights·(r − f − `response`·x)² + |`moves`·x|²."""

    knots: Indices  # ticks from now
    points: Indices  # indices into the horizon
    response: Matrix  # S, as [point, knot]
    weights: Array
    moves: Matrix

    @staticmethod
    def from_step_response(step_k_w: Array, move_weight: float) -> MpcProblem:
        horizon = len(step_k_w)
        knots = _space_ticks(2 * horizon // 3, KNOT_COUNT)
        points = _space_ticks(horizon, min(horizon, MAX_POINT_COUNT))
        inputs = np.transpose([np.interp(np.arange(horizon), knots, x) for x in np.eye(KNOT_COUNT)])
        ages = points[:, None] - np.arange(horizon)
        steps = np.where(ages >= 0, step_k_w[ages], 0.0)
        move_weights = np.sqrt(move_weight / np.diff(knots, prepend=-1))
        return MpcProblem(
            knots=knots,
            points=points,
            response=steps @ np.diff(inputs, axis=0, prepend=0),
            weights=np.gradient(points),
            moves=move_weights[:, None] * np.diff(np.eye(KNOT_COUNT), axis=0, prepend=0),
        )

    @property
    def hessian(self) -> Matrix:
        return self.response.T * self.weights @ self.response + self.moves.T @ self.moves


def _space_ticks(horizon: int, count: int) -> Indices:
    """Return `count` distinct ticks from 0 to `horizon` − 1, with a growing spacing."""
    extra_ticks = (horizon - count) * np.linspace(0, 1, count) ** 2.5
    return np.asarray(np.arange(count) + extra_ticks.round(), dtype=np.int64)


class MpcPlanner(Planner):
    """The solver's rows are x, then its differences if the ramp is limited, then S·x."""

    solver: ActiveSetSolver
    gains: Matrix  # [point, row]: the unconstrained optimum's rows per kelvin of r − f
    row_scales: Vector  # from W or K to the solver's units
    knots: Vector
    points: Indices
    preview_ticks: Indices
    response: Matrix
    has_ramp_limit: bool
    has_temperature_limit: bool
    free_k: Buffer[Vector]

    @staticmethod
    def from_problem(
        problem: MpcProblem,
        preview_ticks: Indices,
        has_ramp_limit: bool,
        has_temperature_limit: bool,
    ) -> MpcPlanner:
        blocks = [np.eye(KNOT_COUNT)]
        blocks += [np.diff(blocks[0], axis=0)] if has_ramp_limit else []
        blocks += [problem.response] if has_temperature_limit else []
        rows = np.vstack(blocks)
        directions = np.linalg.solve(problem.hessian, rows.T)
        gram = rows @ directions
        # A row is zero while the response has not begun.
        scales = 1 / np.sqrt(np.maximum(gram.diagonal(), np.finfo(float).tiny))
        return MpcPlanner(
            solver=ActiveSetSolver.from_gram_matrix(scales[:, None] * gram * scales, KNOT_COUNT),
            gains=problem.weights[:, None] * problem.response @ directions * scales,
            row_scales=scales,
            knots=problem.knots.astype(float),
            points=problem.points,
            preview_ticks=preview_ticks,
            response=problem.response,
            has_ramp_limit=has_ramp_limit,
            has_temperature_limit=has_temperature_limit,
            free_k=np.zeros(len(problem.points)),
        )

    def plan_move(self, signals: Signals, predictor: Predictor, limits: PlanLimits) -> float:
        solver = self.solver
        for row in range(len(solver.values)):
            solver.values[row] = 0.0
        for point in range(len(self.points)):
            self.free_k[point] = predictor.predict_rise(self.points[point])
            setpoint_c = signals.preview_setpoint(self.preview_ticks[point])
            error_k = limits.limit_setpoint(setpoint_c) - self.free_k[point]
            for row in range(len(solver.values)):
                solver.values[row] += self.gains[point, row] * error_k

        self.bound_power(limits)
        if self.has_temperature_limit:
            self.bound_temperature(limits)
        solver.solve_program()
        move_w: float = solver.values[0] / self.row_scales[0]
        return min(max(move_w, limits.min_first_w), limits.max_first_w)

    def bound_row(self, row: int, lower: float, upper: float) -> None:
        self.solver.lower[row] = self.row_scales[row] * lower
        self.solver.upper[row] = self.row_scales[row] * upper

    def bound_power(self, limits: PlanLimits) -> None:
        self.bound_row(0, limits.min_first_w, limits.max_first_w)
        for knot in range(1, KNOT_COUNT):
            self.bound_row(knot, limits.min_w, limits.max_w)
            if self.has_ramp_limit:
                step_w = limits.max_step_w * (self.knots[knot] - self.knots[knot - 1])
                self.bound_row(KNOT_COUNT + knot - 1, -step_w, step_w)

    def bound_temperature(self, limits: PlanLimits) -> None:
        """Bound S·x, but not below its value under the fastest fall of the power."""
        first_row = len(self.row_scales) - len(self.points)
        for point in range(len(self.points)):
            min_k = FEASIBILITY_MARGIN_K + self.response[point, 0] * limits.min_first_w
            for knot in range(1, KNOT_COUNT):
                ramped_w = limits.min_first_w - limits.max_step_w * self.knots[knot]
                min_k += self.response[point, knot] * max(ramped_w, limits.min_w)
            max_k = max(limits.max_rise_k - self.free_k[point], min_k)
            self.bound_row(first_row + point, -math.inf, max_k)
