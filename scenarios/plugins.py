"""Registration of users' controllers, plants and faults.

A plug-in is a class with a `step` method, an instance of one, or a function. Its annotated
attributes are its scenario keys, except those that begin with an underscore, which are state.
"""

import pickle
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar, Literal, get_args
from weakref import WeakValueDictionary
lazy from uuid import uuid4

from numpy.random import Generator
from pydantic import create_model

from ..base.errors import InputError, suggest_choice
from ..base.settings import Curve, is_plugin_object
from ..sim.controller import Controller, ControllerSettings
from ..sim.faults import FaultSettings
from ..sim.faults.injection import Effect, Site
from ..sim.motion import Motion
from ..sim.plant import Plant, PlantSettings
from ..sim.process_model import ProcessModel
from . import plugin_blocks as blocks
from .plugin_factory import PluginFactory, PluginInterface, get_plugin_name
from .plugin_loading import Registration, registered, serialize_plugins

_settings_classes = WeakValueDictionary[str, Any]()
"""The settings class of each registration, by an identifier that is unique across processes."""


class _PluginSettings:
    """Base of the plug-ins' settings. Its own names are dunders, so that any key is allowed."""

    __interface__: ClassVar[PluginInterface]
    __factory__: ClassVar[PluginFactory]
    __registration__: ClassVar[Registration]
    __identifier__: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle with the plug-in, since the class is created at run time."""
        plugin = serialize_plugins([self.__registration__])
        return _create_empty_settings, (self.__identifier__, plugin), self.__getstate__()


def _create_empty_settings(identifier: str, serialized_plugin: bytes) -> Any:
    """Return an instance for pickle to fill. A plug-in that is unknown here gets registered."""
    if (settings_class := _settings_classes.get(identifier)) is None:
        ((create_decorator, plugin),) = pickle.loads(serialized_plugin)
        base, kind = create_decorator.args[:2]
        previous: Any = base.kinds.get(kind), registered.get((base.__name__, kind))
        create_decorator()(plugin)
        settings_class = _settings_classes[identifier] = base.kinds[kind]
        if previous[0]:  # this process's own plug-in of that kind stays registered
            base.kinds[kind], registered[base.__name__, kind] = previous
    return settings_class.__new__(settings_class)


class _PluginController(_PluginSettings, ControllerSettings):
    __interface__ = PluginInterface(
        Controller,
        blocks.PythonController,
        step_parameters=("setpoint_c", "reading_c", "command_w"),
        start_parameters=("period_s", "ambient_c"),
        optional_inputs=tuple(blocks.CONTROLLER_INPUTS),
        optional_constants=("limits", "model"),
    )

    def build(self, model: ProcessModel) -> Any:
        return self.__factory__.build_block(
            vars(self), model.period_s, model.ambient_c, model=model, limits=model.laser
        )


class _PluginPlant(_PluginSettings, PlantSettings):
    __interface__ = PluginInterface(
        Plant, blocks.PythonPlant, ("power_w",), ("period_s", "ambient_c")
    )

    @property
    def feed(self) -> Curve | None:
        feed_mm_s = getattr(self, "feed_mm_s", None)
        return ((0.0, feed_mm_s),) if isinstance(feed_mm_s, int | float) else None

    def build(self, period_s: float, motion: Motion) -> Any:
        return self.__factory__.build_block(vars(self), period_s, self.ambient_c)


class _PluginFault(_PluginSettings, FaultSettings):
    __interface__ = PluginInterface(
        Effect, blocks.PythonEffect, ("value", "level", "age_s"), ("period_s", "random")
    )
    is_random = True

    def build_effect(self, period_s: float, random: Generator) -> Any:
        return self.__factory__.build_block(vars(self), period_s, random)


def _create_decorator[P](
    base: Any, kind: str, compiled: bool, **attributes: Any
) -> Callable[[P], P]:
    if not isinstance(kind, str):
        raise InputError('a plug-in needs a name, as in @laserloop.controller("my-kind")')

    def register_plugin(plugin: P) -> P:
        if kind in base.kinds and not issubclass(base.kinds[kind], base):
            raise InputError(f"the kind {kind!r} is built in; choose another name")
        factory = PluginFactory(plugin, base.__interface__, compiled)
        fields: Any = {k: (factory.annotations[k], getattr(plugin, k, ...)) for k in factory.keys}
        fields["kind"] = (Literal[kind], kind)
        with warnings.catch_warnings():  # the plug-in reads its keys from the instance dictionary
            warnings.filterwarnings("ignore", "Field name .* shadows an attribute")
            settings_class = create_model(
                factory.name, __base__=base, __doc__=plugin.__doc__, **fields
            )
        registration = Registration(
            partial(_create_decorator, base, kind, compiled, **attributes), plugin
        )
        identifier = uuid4().hex
        members = {
            "__factory__": factory,
            "__registration__": registration,
            "__identifier__": identifier,
        }
        for name, value in (members | attributes).items():
            setattr(settings_class, name, value)
        registered[base.__name__, kind], _settings_classes[identifier] = (
            registration,
            settings_class,
        )
        return plugin

    return register_plugin


def controller[P](kind: str, *, compiled: bool = False) -> Callable[[P], P]:
    """Register a controller: `step(self, setpoint_c, reading_c, command_w)` returns watts.

    Parameters
    ----------
    kind
        The name for `controller.kind`.
    compiled
        Whether Numba compiles `step`.

    Returns
    -------
    callable
        A decorator for a class, an instance or a function.
    """
    return _create_decorator(_PluginController, kind, compiled)


def plant[P](kind: str, *, compiled: bool = False) -> Callable[[P], P]:
    """Register a plant: `step(self, power_w)` returns the temperature one period later, °C.

    Parameters
    ----------
    kind
        The name for `plant.kind`.
    compiled
        Whether Numba compiles `step`.

    Returns
    -------
    callable
        A decorator for a class, an instance or a function.
    """
    return _create_decorator(_PluginPlant, kind, compiled)


def fault[P](kind: str, site: Site, *, compiled: bool = False) -> Callable[[P], P]:
    """Register a fault: `step(self, value, level, age_s)` returns the faulty value.

    Parameters
    ----------
    kind
        The name for a fault's `kind`.
    site
        The signal that the fault changes.
    compiled
        Whether Numba compiles `step`.

    Returns
    -------
    callable
        A decorator for a class, an instance or a function.
    """
    return _create_decorator(_PluginFault, kind, compiled, site=_validate_site(site))


_BASE_BY_KEY: Mapping[str, Any] = frozendict(
    controller=_PluginController, plant=_PluginPlant, nominal=_PluginPlant, faults=_PluginFault
)


def is_plugin(settings: object) -> bool:
    """Return whether `settings` are those of a user's plug-in."""
    return isinstance(settings, _PluginSettings)


def register_inline_plugins(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return scenario `data` with each plug-in object registered, and replaced by its kind."""
    return {key: register_inline_value(key, value) for key, value in data.items()}


def register_inline_value(key: str, value: Any) -> Any:
    """Return the `value` of a dotted scenario `key`, with plug-in objects replaced by kinds."""
    section, _, subkey = str(key).partition(".")
    if (base := _BASE_BY_KEY.get(section)) is None:
        return value
    if base is _PluginFault:
        if not subkey:
            is_list = isinstance(value, list | tuple)
            return [_register_table(table, base) for table in value] if is_list else value
        # A fault's kind alone is registered later, with the site from its table.
        return value if "." in subkey else _register_table(value, base)
    if subkey == "kind" and is_plugin_object(value):
        return _register_table(value, base)["kind"]
    return value if subkey else _register_table(value, base)


def _register_table(value: Any, base: Any) -> Any:
    """Return `value`, or if it or its `kind` is a plug-in object, the table that names it."""
    plugin = value.get("kind") if isinstance(value, Mapping) else value
    if not is_plugin_object(plugin):
        return value
    table, name = dict(value) if isinstance(value, Mapping) else {}, get_plugin_name(plugin)
    attributes = {}
    if base is _PluginFault:
        if "site" not in table:
            raise InputError(
                f"faults: {name} needs the key site; choose from {', '.join(get_args(Site))}"
            )
        attributes["site"] = _validate_site(table.pop("site"))

    # Kinds are matched without case, and the same object may be registered with other options.
    kind, number = name, 1
    used_kinds = {used_kind.lower() for used_kind in base.kinds}
    while kind.lower() in used_kinds:
        existing = registered.get((base.__name__, kind))
        if existing and existing.plugin is plugin and _has_options(existing[0], attributes):
            break
        number += 1
        kind = f"{name}-{number}"
    _create_decorator(base, kind, False, **attributes)(plugin)
    return table | {"kind": kind}


def _has_options(create_decorator: Any, attributes: Mapping[str, Any]) -> bool:
    """Return whether a registration is not compiled, and has the class `attributes`."""
    return not create_decorator.args[-1] and create_decorator.keywords == attributes


def _validate_site(site: Any) -> Any:
    if site not in get_args(Site):
        raise InputError(
            f"the site {site!r} is unknown; {suggest_choice(str(site), get_args(Site))}"
        )
    return site
