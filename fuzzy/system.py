"""A fuzzy system: its validation and its evaluation."""

import itertools
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..base.arrays import Matrix
from .inference import evaluate_rows
from .membership import PARAMETER_COUNTS
from .tables import DEFUZZIFIERS, Tables
from .tabulation import build_tables
from .variables import MAX_MAGNITUDE, FuzzyError, FuzzySet, Rule, Variable

_METHODS = {
    "and_method": ("min", "prod"),
    "or_method": ("max", "probor"),
    "implication": ("min", "prod"),
    "aggregation": ("max", "sum", "probor"),
    "defuzzifier": DEFUZZIFIERS,
}
_MAX_GAP_SAMPLE_COUNT, _MAX_GAP_OPERATIONS = 5000, 500_000_000


@dataclass(frozen=True)
class FuzzySystem:
    """A type-1 Mamdani or Sugeno system.

    Parameters
    ----------
    inputs, outputs, rules
        At least one of each.
    and_method, implication
        "min" or "prod".
    or_method
        "max" or "probor".
    aggregation
        "max", "sum" or "probor".
    defuzzifier
        "centroid", "bisector", "mom", "som" or "lom" for a Mamdani system; "wtaver" or "wtsum"
        for a Sugeno system.
    name
        The name in a .fis file.
    min_strength
        A rule with a lower strength does not fire.
    """

    inputs: tuple[Variable, ...]
    outputs: tuple[Variable, ...]
    rules: tuple[Rule, ...]
    and_method: str = "min"
    or_method: str = "max"
    implication: str = "min"
    aggregation: str = "max"
    defuzzifier: str = "centroid"
    name: str = "system"
    min_strength: float = 0.0

    def __post_init__(self) -> None:
        for field, choices in _METHODS.items():
            if (method := getattr(self, field)) not in choices:
                raise FuzzyError(f"{field} {method!r} is not supported; use {', '.join(choices)}")
        for field in ("inputs", "outputs", "rules"):
            if not getattr(self, field):
                raise FuzzyError(f"the system has no {field}; it needs at least one")
        sugeno_counts = {"constant": 1, "linear": len(self.inputs) + 1}
        output_counts = sugeno_counts if self.is_sugeno else PARAMETER_COUNTS
        for variables, counts in ((self.inputs, PARAMETER_COUNTS), (self.outputs, output_counts)):
            for variable in variables:
                if not -MAX_MAGNITUDE < variable.range[0] < variable.range[1] < MAX_MAGNITUDE:
                    raise FuzzyError(
                        f"the range of {variable.name!r} must be finite and increasing, "
                        f"got {list(variable.range)}"
                    )
                for fuzzy_set in variable.sets:
                    fuzzy_set.check_parameters(variable.name, counts)
        for number, rule in enumerate(self.rules, 1):
            if message := self._find_rule_error(rule):
                raise FuzzyError(f"rule {number} {message}")

    def _find_rule_error(self, rule: Rule) -> str | None:
        sides = (
            ("antecedents", rule.antecedents, self.inputs),
            ("consequents", rule.consequents, self.outputs),
        )
        for side, numbers, variables in sides:
            if len(numbers) != len(variables):
                return f"must have {len(variables)} {side}, got {len(numbers)}"
            for number, variable in zip(numbers, variables, strict=True):
                if number and not 1 <= abs(number) < len(variable.sets) + 1:
                    return (
                        f"refers to set {abs(number):g} of {variable.name!r}, "
                        f"which has {len(variable.sets)} sets"
                    )
        if not any(rule.antecedents):
            return "must have a non-zero antecedent"
        if self.is_sugeno and min(rule.consequents) < 0:
            return f"must not negate a Sugeno consequent, got {min(rule.consequents):g}"
        if not 0 <= rule.weight <= 1:
            return f"must have a weight from 0 to 1, got {rule.weight:g}"
        return None

    @property
    def is_sugeno(self) -> bool:
        return self.defuzzifier in ("wtaver", "wtsum")

    def evaluate(self, rows: ArrayLike, unfired: float | None = None) -> Matrix:
        """Compute the outputs for rows of inputs.

        Parameters
        ----------
        rows
            An array with a column for each input, or a single row.
        unfired
            The output where no rule fires. The default is the middle of its range, as in MATLAB.

        Returns
        -------
        numpy.ndarray
            A row of outputs for each row of inputs; one-dimensional for a single row.
        """
        input_count = len(self.inputs)
        try:
            values = np.ascontiguousarray(rows, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise FuzzyError(f"rows must be an array of numbers: {error}") from None
        is_single_row = values.shape == (input_count,)
        if is_single_row or values.ndim == input_count == 1:
            values = values.reshape(-1, input_count)
        if values.ndim != 2 or values.shape[1] != input_count:
            raise FuzzyError(f"rows must have {input_count} columns, got the shape {values.shape}")
        outputs = np.empty((len(values), len(self.outputs)))
        if evaluate_rows(values, outputs, *self._tables):
            if (invalid := values[~np.isfinite(values)]).size:
                raise FuzzyError(f"rows must contain finite numbers, got {invalid[0]}")
            midpoints = [sum(output.range) / 2 for output in self.outputs]
            outputs = np.where(
                np.isnan(outputs), midpoints if unfired is None else unfired, outputs
            )
        return outputs[0] if is_single_row else outputs

    def create_tables(self) -> Tables:
        """Return the arrays for compiled inference, with new buffers."""
        names = ("memberships", "strengths", "work")
        return self._tables._replace(**{name: getattr(self._tables, name).copy() for name in names})

    @cached_property
    def _tables(self) -> Tables:
        return build_tables(self)

    def find_rule_gap(self) -> str | None:
        """Return a description of inputs within range for which no rule fires, if any is found."""
        axes = [variable.sample_range() for variable in self.inputs]
        set_count = sum(len(variable.sets) for variable in self.inputs)
        operations = 10 * set_count + len(self.rules) * len(self.outputs) * (len(self.inputs) + 3)
        sample_count = min(_MAX_GAP_SAMPLE_COUNT, _MAX_GAP_OPERATIONS // operations + 1)
        if math.prod(map(len, axes)) <= sample_count:
            rows = np.array(list(itertools.product(*axes)))
        else:
            random = np.random.default_rng(0)
            rows = np.column_stack([random.choice(axis, sample_count) for axis in axes])
        indices = np.argwhere(np.isnan(self._create_indicator().evaluate(rows, unfired=math.nan)))
        if not len(indices):
            return None
        row, output = rows[indices[0, 0]], self.outputs[indices[0, 1]]
        values = (f"{item.name} = {x:g}" for item, x in zip(self.inputs, row, strict=True))
        return f"no rule fires for {output.name} at {', '.join(values)}"

    def _create_indicator(self) -> FuzzySystem:
        """Return a Sugeno system with the same antecedents, which is quick to defuzzify."""
        constant = (FuzzySet("fired", "constant", (1.0,)),)
        empty = [() if self.is_sugeno else output.find_empty_sets() for output in self.outputs]

        def indicate_consequents(rule: Rule) -> tuple[bool, ...]:
            pairs = zip(rule.consequents, empty, strict=True)
            return tuple(number != 0 and int(number) not in numbers for number, numbers in pairs)

        return replace(
            self,
            outputs=tuple(replace(output, sets=constant) for output in self.outputs),
            rules=tuple(
                replace(rule, consequents=indicate_consequents(rule)) for rule in self.rules
            ),
            defuzzifier="wtaver",
        )
