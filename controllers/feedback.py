"""The interface of feedback laws, which act alone or on the residual of a reference model."""

from typing import Annotated, Literal

from pydantic import Field

from ..sim.controller import Controller

Feedforward = Annotated[
    Literal["model"] | None,
    Field(
        description='Source of feed-forward power; "model" computes it from the nominal plant, for '
        "the set-point and the feed; default: feedback alone"
    ),
]


class FeedbackController(Controller, interface=True):
    """A controller that depends only on a set-point, a reading and its accepted output."""

    def compute_output(self, setpoint_c: float, reading_c: float, accepted_w: float) -> float:
        """Return the output in W. `accepted_w` is the accepted part of the previous output."""
        raise NotImplementedError

    def track_output(self, setpoint_c: float, reading_c: float, output_w: float) -> None:
        """Set the state as if this tick's output had been `output_w`."""
        raise NotImplementedError
