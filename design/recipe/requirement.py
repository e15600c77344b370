"""What a recipe must achieve."""

from typing import Annotated

from pydantic import Field

from ...base.settings import Settings
from ...sim.motion import MAX_FEED_MM_S

ABSORPTIVITY_ERROR = 0.1
"""A recipe is verified with this relative error of the absorptivity, in both directions."""

Feed = Annotated[float, Field(ge=0.1, le=MAX_FEED_MM_S)]


class Requirement(Settings):
    """The parameters of `plan_recipe`."""

    depth_mm: float = Field(ge=0.01, le=20, description="Required depth at the hardness limit, mm")
    tolerance_percent: float = Field(ge=0.5, le=50, description="Tolerance on the depth, ± %")
    min_melt_margin_k: float = Field(ge=0, le=1000, description="Minimum margin to melting, K")
    feed_mm_s: tuple[Feed, Feed] | None = Field(description="Minimum and maximum feed, mm/s")
    max_rows: int = Field(ge=8, le=1000, description="Maximum number of rows of the program")

    def find_validation_errors(self) -> dict[str, str]:
        if self.feed_mm_s and self.feed_mm_s[0] > self.feed_mm_s[1]:
            low, high = self.feed_mm_s
            return {"feed_mm_s": f"the minimum, {low:g}, is above the maximum, {high:g}"}
        return {}

    @property
    def tolerance(self) -> float:
        return self.tolerance_percent / 100
