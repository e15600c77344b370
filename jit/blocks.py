"""Blocks: small classes with annotated fields, whose methods run as compiled code.

    class Lag(Block):
        gain: float
        output: State[float] = 0.0

        def step(self, value: float) -> float:
            self.output += self.gain * (value - self.output)
            return self.output

    step = get_compiled_method(Lag(gain=0.5).step)

Python and compiled code share a block's memory. A field is a float, int, bool, array (see
`base.arrays`), NumPy `Generator`, `PythonFunction`, block, tuple of blocks, or named tuple of
these. Compiled code can write only to fields that are marked `State` or `Buffer`.

A class declared with `interface=True` is called through function pointers, so its caller is
compiled once for all implementations. Its public methods define the signatures. A method that
raises NotImplementedError is abstract; any other body is a default implementation. A subclass may
narrow an inherited block field to one implementation, whose methods are then inlined.
"""

from array import array
from collections.abc import Mapping
from copy import deepcopy
from typing import Any, Self, cast, dataclass_transform

from .fields import FunctionField, ScalarField
from .memory import BlockMemory, Field, Schema
from .methods import compile_default_memory
from .schema import create_schema
from .state import (
    ResetPlan,
    close_functions,
    has_python_function,
    partition_arrays,
    read_state,
    save_initial_values,
    write_state,
)

type _PickledBlock = tuple[dict[str, Any], array[int], array[int]]


@dataclass_transform(kw_only_default=True, eq_default=False)
class Block(BlockMemory):
    """Base class of objects with compiled methods. The constructor takes the fields as keywords.

    The state of a block includes the state of every block that it refers to.
    """

    _jit_schema = Schema()
    _jit_reset_plan = cast(ResetPlan | None, None)

    def __init_subclass__(cls, interface: bool = False) -> None:
        bases = [base for base in cls.__bases__ if issubclass(base, Block)]
        if len(bases) > 1:
            raise TypeError(f"{cls.__name__} must have one Block base class, got {len(bases)}")
        cls._jit_schema = create_schema(cls, bases[0]._jit_schema, interface)
        for name, field in cls._jit_schema.fields.items():
            setattr(cls, name, field)

    def __init__(self, **values: Any) -> None:
        # Studies build thousands of loops, so scalars bypass their descriptors.
        schema = self._jit_schema
        fields = schema.fields
        if missing_names := schema.required_names.difference(values):
            raise TypeError(f"{type(self).__name__}: missing fields {sorted(missing_names)}")
        memory, floats = _allocate_memory(self)
        for name, value in values.items():
            try:
                field = fields[name]
            except KeyError:
                raise TypeError(f"{type(self).__name__}: unknown field {name!r}") from None
            if (scalar_type := field.scalar_type) is None:
                field.assign_value(self, value)
            elif scalar_type is not bool and hasattr(value, "encode_word"):  # a `lanes.Column`
                memory[field.offset] = value.encode_word(scalar_type)
            elif scalar_type is float:
                floats[field.offset] = value
            else:
                memory[field.offset] = scalar_type(value)
        self._jit_initial_memory = memory[:]

    @property
    def is_resettable(self) -> bool:
        """False if the block refers to a `PythonFunction`, whose state only `clone` can copy."""
        plan = self._jit_reset_plan
        return (plan is not None and plan.is_valid) or not has_python_function(self)

    def get_state(self) -> dict[str, Any]:
        """Return a copy of the state.

        Returns
        -------
        dict
            The value of each `State` field and the state of each `Generator`, by dotted path, such
            as "delay.line" or "injectors.0.onset". A shared block appears once.
        """
        return read_state(self)

    def set_state(self, state: Mapping[str, Any]) -> None:
        """Overwrite the state in place.

        Parameters
        ----------
        state
            All or some entries of `get_state()`, from a block with the same structure.
        """
        write_state(self, state)

    def reset(self) -> None:
        """Restore the state at construction, or at the last call of `save_initial_state`.

        Unmarked fields keep what Python assigned. An array or `Generator` that Python assigned
        returns to its value at that assignment.
        """
        plan = self._jit_reset_plan
        if plan is None or not plan.is_valid:
            plan = self._jit_reset_plan = ResetPlan(self)
        for destination, source in plan.copies:
            destination[:] = source
        for bit_generator, state in plan.generator_states:
            bit_generator.state = state

    def save_initial_state(self) -> None:
        """Make the current state the one that `reset` restores."""
        save_initial_values(self)

    def close(self) -> None:
        """Call `close` on each `PythonFunction` in the graph that has that method."""
        if FunctionField.has_closable_functions:
            close_functions(self)

    def clone(self) -> Self:
        """Return an independent copy, as `copy.copy` and `copy.deepcopy` do.

        Returns
        -------
        Block
            It shares only constant arrays with the original. Objects that are shared inside the
            original are shared inside the copy, but two views of one array become independent.
        """
        return deepcopy(self)

    def __copy__(self) -> Self:
        return deepcopy(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        clone = memo[id(self)] = _allocate_block(type(self))
        constant_arrays, writable_arrays = partition_arrays(self)
        deepcopy(writable_arrays, memo)  # first, because a constant field may alias one of them
        shared = {id(item): item for item in constant_arrays if id(item) not in memo}
        memo.update(shared)
        attributes, memory, initial_memory = self.__getstate__()
        clone.__setstate__((deepcopy(attributes, memo), memory, initial_memory))
        for key in shared:  # an object outside the graph may write to its reference
            del memo[key]
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        return _allocate_block, (type(self),), self.__getstate__()

    def __getstate__(self) -> _PickledBlock:
        attributes = {
            name: value
            for name, value in vars(self).items()
            if not name.startswith("_jit_") or name.startswith("_jit_initial.")
        }
        return attributes, self._jit_memory, self._jit_initial_memory

    def __setstate__(self, state: _PickledBlock) -> None:
        # Only scalars are copied from the words. Addresses are valid for one object and process.
        attributes, memory, initial_memory = state
        vars(self).update(attributes)
        for field in self._jit_schema.get_leaves(Field):
            if field.scalar_type is None:
                field.write_memory(self, attributes[field.name])
        self._jit_initial_memory = self._jit_memory[:]
        for field in self._jit_schema.get_leaves(ScalarField):
            self._jit_memory[field.offset] = memory[field.offset]
            self._jit_initial_memory[field.offset] = initial_memory[field.offset]


def _allocate_memory(block: Block) -> tuple[array[int], memoryview[float]]:
    """Give `block` the default words of its class, and return them as integers and as floats."""
    block._jit_memory = memory = compile_default_memory(block.__class__)[:]  # type: ignore[arg-type]
    block._jit_floats = floats = memoryview(memory).cast("B").cast("d")
    block._jit_address = memory.buffer_info()[0]
    return memory, floats


def _allocate_block[B: Block](cls: type[B]) -> B:
    """Return an instance that has an address but no field values, so that cycles can be copied."""
    block = cls.__new__(cls)
    _allocate_memory(block)
    return block
