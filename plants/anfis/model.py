"""The file format of a trained model.

Both structures are incremental: θ[k + 1] = clamp(θ[k] + ΔT) and T = T₀ + θ, where ΔT comes from a
first-order Sugeno system on bell sets.

- "paper": ΔT = F(θ, P).
- "memory": ΔT = F(z, x) − θ. x is a bank of low-pass filters of the power, which represents the
  thermal history. The sets are on z, two linear combinations of x: estimates of θ and of its
  remaining change. F does not depend on θ, so the model is stable, and sensor noise does not bias
  its fit. With one rule, it is a linear model.

Format 2 adds `memory.power_curve_w` and `learned_error`. A model without them is in format 1.
"""

import math
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import FailFast, Field

from ...base.settings import Settings
from ...base.stored import StoredModel
from ...fuzzy import Anfis, FuzzySystem
from ...sim.model_error import LearnedError

BUNDLED = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.json"))}
MIN_POWER_W = 1e-30

Number = Annotated[float, Field(ge=-1e30, le=1e30)]
Positive = Annotated[float, Field(ge=1e-30, le=1e30)]
Span = tuple[Number, Number]
# Validation stops at the first bad item, so that a damaged file cannot produce millions of errors.
Row = Annotated[tuple[Number, ...], FailFast()]
Bells = Annotated[tuple[tuple[Positive, Positive, Number], ...], FailFast()]


class Accuracy(Settings):
    """Errors of the model in open-loop simulation."""

    rms_k: float = Field(ge=0, description="Rms error on held-out data, K")
    max_k: float = Field(ge=0, description="Maximum error on held-out data, K")
    steady_k: float = Field(ge=0, description="Error bound at constant power, K")
    transient_k_w: float = Field(ge=0, description="Error bound per change of power, K/W")


class Memory(Settings):
    """The filter bank of the "memory" structure."""

    time_constants_s: tuple[Positive, ...] = Field(
        min_length=1, max_length=64, description="Time constant of each filter, s"
    )
    mixtures: tuple[Row, ...] = Field(
        max_length=8, description="Weights of the filters in each fuzzified input, K/W"
    )
    power_curve_w: tuple[Number, ...] | None = Field(
        None,
        min_length=2,
        max_length=1024,
        description="Effective power at uniform commands from 0 to the maximum trained power, W",
    )


class AnfisModel(StoredModel):
    """A trained plant model, as `train` and `load_model` return it.

    Attributes
    ----------
    structure : {"memory", "paper"}
        The inputs of the fuzzy system.
    period_s : float
        The only period at which the model can run, s.
    ambient_c : float
        Ambient temperature of the training data, °C.
    power_range_w, rise_range_k : tuple of float
        Minimum and maximum of the training data.
    held_out : Accuracy
        Open-loop errors on held-out data: `rms_k` and `max_k`.
    learned_error : LearnedError or None
        The supervisor's bound on the error, if the model was trained on logs.
    """

    format: Literal[1, 2] = Field(
        description="Version of the file; a later format needs a later laserloop"
    )
    kind: Literal["anfis"] = "anfis"
    structure: Literal["memory", "paper"]
    trained_on: str
    period_s: Positive
    delay_ticks: int = Field(0, ge=0, le=100_000)
    ambient_c: float = Field(gt=-273.15, le=2000)
    melting_c: float | None = None
    feed_mm_s: float | None = Field(None, ge=0)
    power_range_w: Span
    rise_range_k: Span
    held_out: Accuracy
    learned_error: LearnedError | None = None
    memory: Memory | None = None
    input_ranges: Annotated[tuple[Span, ...], FailFast()]
    bells: Annotated[tuple[Bells, ...], FailFast()]
    consequents: Annotated[tuple[Row, ...], FailFast()]

    def find_validation_errors(self) -> dict[str, str]:
        if (self.memory is None) != (self.structure == "paper"):
            return {"memory": "is required by, and only valid with, structure = 'memory'"}
        if self.memory and {len(row) for row in self.memory.mixtures} != {self.filter_count}:
            return {"memory.mixtures": f"each row must have {self.filter_count} weights"}
        if self.power_range_w[1] < MIN_POWER_W:
            return {
                "power_range_w": f"must end above {MIN_POWER_W:g} W, got {self.power_range_w[1]:g}"
            }
        input_count = len(self.input_names)
        if not len(self.bells) == len(self.input_ranges) == input_count or not any(self.bells):
            return {"bells": f"expected sets and a range for each of {input_count} inputs"}
        rule_count = math.prod(max(len(sets), 1) for sets in self.bells)
        if len(self.consequents) != rule_count or {len(row) for row in self.consequents} != {
            input_count + 1
        }:
            return {"consequents": f"expected {rule_count} rules of {input_count + 1} numbers each"}
        spans = (self.power_range_w, self.rise_range_k, *self.input_ranges)
        if any(low >= high for low, high in spans):
            return {"input_ranges": "the minimum of every range must be below its maximum"}
        return {}

    @property
    def filter_count(self) -> int:
        return len(self.memory.time_constants_s) if self.memory else 0

    @property
    def input_names(self) -> list[str]:
        if self.memory is None:
            return ["rise_k", "power_w"]
        mixtures = [f"mixture{i + 1}_k" for i in range(len(self.memory.mixtures))]
        return mixtures + [f"filter{i + 1}_w" for i in range(self.filter_count)]

    @property
    def parameters(self) -> int:
        return 3 * sum(map(len, self.bells)) + sum(map(len, self.consequents))

    @cached_property
    def system(self) -> FuzzySystem:
        """The fuzzy system F, to evaluate or to write as a .fis file."""
        bells = [np.reshape(sets, (-1, 3)) for sets in self.bells]
        span_k = self.rise_range_k[1] - self.rise_range_k[0]
        output = ("rise_k", self.rise_range_k) if self.memory else ("change_k", (-span_k, span_k))
        anfis = Anfis(bells, np.array(self.consequents), self.input_ranges, output[1])
        return anfis.system(self.input_names, output[0])

    def __hash__(self) -> int:
        return hash((self.structure, self.consequents[0]))


def load_model(source: str | PathLike[str]) -> AnfisModel:
    """Read a trained plant model.

    Parameters
    ----------
    source : str or path-like
        A file that `train` wrote, or the name of a bundled model: "standard" or "paper".

    Returns
    -------
    AnfisModel
    """
    return AnfisModel.read(BUNDLED.get(str(source), Path(source)), "plant model", "train")
