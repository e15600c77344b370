"""Blocks that run users' plug-ins, by calling Python or by compiling the plug-in's `step`.

Their fields begin with `_plugin`, so that they cannot collide with a plug-in's trace channels.
"""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from ..base.arrays import Vector
from ..jit import Block, Buffer, PythonFunction, State
from ..sim.controller import Controller
from ..sim.faults.injection import Effect
from ..sim.plant import Plant
from ..sim.signals import Signals

CONTROLLER_INPUTS = frozendict(
    position_mm="signals.position_mm",
    feed_mm_s="signals.feed_mm_s",
    time_s="signals.tick * self._plugin_period_s",
    setpoint_preview_c="self._plugin_preview_c",
)
"""Optional parameters of a controller's `step`, and the expression that gives each."""


class PythonPlant(Plant):
    _plugin_step: PythonFunction
    _plugin_finalizer: PythonFunction

    def step(self, power_w: float) -> float:
        return self._plugin_step(power_w)


class PythonEffect(Effect):
    _plugin_step: PythonFunction
    _plugin_finalizer: PythonFunction

    def step(self, value: float, level: float, age_s: float) -> float:
        return self._plugin_step(value, level, age_s)


class PythonController(Controller):
    _plugin_step: PythonFunction
    _plugin_finalizer: PythonFunction

    def step(self, signals: Signals) -> float:
        return self._plugin_step(signals.setpoint_c, signals.reading_c, signals.accepted_w)


class PreviewController(Controller):
    """Base class of the controllers that take the optional inputs."""

    _plugin_period_s: float
    _plugin_preview_c: Buffer[Vector]

    def update_preview(self, signals: Signals) -> None:
        for index in range(len(self._plugin_preview_c)):
            self._plugin_preview_c[index] = signals.preview_setpoint(index + 1)


class ExtendedPythonController(PreviewController):
    _plugin_step: PythonFunction
    _plugin_finalizer: PythonFunction

    def step(self, signals: Signals) -> float:
        self.update_preview(signals)
        return self._plugin_step(
            signals.setpoint_c,
            signals.reading_c,
            signals.accepted_w,
            signals.position_mm,
            signals.feed_mm_s,
            signals.tick * self._plugin_period_s,
        )


class PluginCall:
    """Calls a plain plug-in with its optional inputs, and copies its channels to `block`."""

    block: Any
    channels: tuple[str, ...]

    def __init__(self, instance: Any, constants: Mapping[str, Any], inputs: Sequence[str]) -> None:
        self.instance, self.constants, self.inputs = instance, dict(constants), inputs

    def __call__(self, *values: float) -> float:
        optional = zip(CONTROLLER_INPUTS, values[3:], strict=False)
        named = {name: value for name, value in optional if name in self.inputs}
        output: float = get_step(self.instance)(*values[:3], **named, **self.constants)
        for name in self.channels:
            setattr(self.block, name, getattr(self.instance, name))
        return output


class PluginFinalizer:
    """Calls a plug-in's `close` once, and then releases the plug-in.

    A finished simulation is cyclic garbage. The collector may close a file before it flushes the
    file's buffer, so a plug-in must be freed by reference counting instead.
    """

    def __init__(self, instance: Any, block: Any = None) -> None:
        self.instance, self.block = instance, block

    def close(self) -> None:
        instance, block, self.instance, self.block = self.instance, self.block, None, None
        if hasattr(block, "_plugin_step"):
            block._plugin_step = None
        elif block is not None:  # compiled code has changed the block's copy of each scalar
            for name in block._plugin._jit_schema.fields:
                object.__setattr__(instance, name, getattr(block._plugin, name))
        if has_close(instance):
            instance.close()


def get_step(plugin: Any) -> Any:
    """Return the `step` method of `plugin`, or `plugin` itself if it is a function."""
    return getattr(plugin, "step", plugin)


def has_close(plugin: Any) -> bool:
    return callable(getattr(plugin, "close", None))


@cache
def add_trace_channels(base: type[Block], names: tuple[str, ...]) -> type[Block]:
    """Return a subclass of `base` with a recorded float field for each of `names`."""
    return _create_subclass(base, names, {}, {})


def create_compiled_classes(
    cls: type,
    base: type[Block],
    annotations: Mapping[str, Any],
    inputs: Sequence[str],
    channels: tuple[str, ...],
) -> tuple[type[Block], type[Block]]:
    """Return a block class with the methods of `cls`, and a subclass of `base` that calls it.

    The plug-in has a block of its own, so its attributes cannot collide with those of `base`.
    """
    methods = inspect.getmembers(cls, inspect.isfunction)
    namespace: dict[str, Any] = {name: method for name, method in methods if name[:2] != "__"}
    namespace["__annotations__"] = {name: State[kind] for name, kind in annotations.items()}  # type: ignore[valid-type]
    plugin_class = type(cls.__name__, (Block,), namespace | {"__module__": cls.__module__})
    fields: dict[str, Any] = {"_plugin": plugin_class}
    if has_close(cls):
        fields["_plugin_finalizer"] = PythonFunction
    step = _create_step(base, inputs, channels)
    return plugin_class, _create_subclass(base, channels, fields, {"step": step})


def _create_subclass(
    base: type[Block], channels: tuple[str, ...], fields: dict[str, Any], methods: dict[str, Any]
) -> type[Block]:
    namespace = {
        **dict.fromkeys(channels, math.nan),
        **methods,
        "trace_channels": channels,
        "__annotations__": dict.fromkeys(channels, State[float]) | fields,
        "__module__": "laserloop_plugin",  # outside the package, so it is not cached on disk
    }
    return type(base.__name__, (base,), namespace)


def _create_step(base: Any, inputs: Sequence[str], channels: Sequence[str]) -> Callable[..., float]:
    """Generate `step`, since Numba cannot call a method with a variable list of arguments."""
    parameters = list(inspect.signature(base.step).parameters)
    arguments = parameters[1:]
    if issubclass(base, Controller):
        arguments = ["signals.setpoint_c", "signals.reading_c", "signals.accepted_w"]
        arguments += [f"{name}={CONTROLLER_INPUTS[name]}" for name in inputs]
    lines = [
        f"def step({', '.join(parameters)}):",
        *(["self.update_preview(signals)"] if inputs else []),
        f"output = self._plugin.step({', '.join(arguments)})",
        *(f"self.{name} = self._plugin.{name}" for name in channels),
        "return output",
    ]
    namespace: dict[str, Any] = {"__name__": __name__}
    exec("\n    ".join(lines), namespace)
    step: Callable[..., float] = namespace["step"]
    return step


def create_preview_fields(period_s: float, tick_count: int) -> dict[str, Any]:
    """Return the values of the fields of a `PreviewController`."""
    return {"_plugin_period_s": period_s, "_plugin_preview_c": np.zeros(tick_count)}
