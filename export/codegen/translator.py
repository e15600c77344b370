"""Translation of a block's entry points, and of every function that they call."""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from typing import Any, get_args

import numpy as np

from ...jit import Block
from .dead_code import remove_dead_code
from .nodes import (
    Assign,
    Call,
    Component,
    Element,
    Expression,
    For,
    Function,
    Invoke,
    Literal,
    Return,
    Scalar,
    ScalarType,
    Statement,
    Storage,
    Unit,
    Variable,
    collect_reads,
    list_variables,
    walk_nodes,
)
from .operations import convert_type, get_constant
from .scope import Scope, TypeWidened
from .source import TranslationError, read_source
from .statements import StatementTranslator, list_assigned_names
from .symbols import ArrayView, SymbolTable, Value, is_expression, list_fields

_SCALAR_TYPES = (bool, int, float)


def translate_block(
    root: Block,
    entry_points: Mapping[str, Callable[..., Any]],
    native_operations: Set[tuple[str, ScalarType]],
) -> Unit:
    """Return the public functions "init" and `entry_points`, whose first parameter is `root`.

    A state variable that nothing writes is a constant, and one that nothing reads is omitted unless
    it is a trace channel. That removes more code, so the translation repeats until nothing changes.
    """
    constant_keys: set[object] = set()
    while True:
        translator = _Translator(SymbolTable(root, constant_keys), native_operations)
        public = [translator.translate_entry_point(*item) for item in entry_points.items()]
        writes = frozenset().union(*(function.writes for function in public))
        reads = frozenset().union(*(function.reads for function in public))
        new_keys = {
            key
            for key, variable in translator.symbols.variables.items()
            if variable.storage is Storage.STATE
            and not (variable in writes and (variable in reads or _is_trace_channel(variable)))
        }
        if not new_keys:
            return _create_unit(public, translator.symbols)
        constant_keys = constant_keys | new_keys


def _is_trace_channel(variable: Variable) -> bool:
    instance = variable.component and variable.component.instance
    return variable.name in getattr(instance, "trace_channels", ())


class _Translator:
    def __init__(self, symbols: SymbolTable, native_operations: Set[tuple[str, ScalarType]]):
        self.symbols, self.native_operations = symbols, native_operations
        # Each specialisation, with the index of the argument that each of its inputs receives.
        self._functions: dict[object, tuple[Function, list[int]]] = {}

    def translate_entry_point(self, name: str, python_function: Callable[..., Any]) -> Function:
        first, *others = inspect.signature(python_function).parameters.values()
        inputs = [Variable(each.name, each.annotation, Storage.INPUT) for each in others]
        parameters: dict[str, Value] = {first.name: self.symbols.root}
        parameters |= {variable.name: variable for variable in inputs}
        function = self._translate_function(python_function, parameters, inputs)
        function.name, function.is_public = name, True
        return function

    def translate_call(
        self, scope: Scope, function: Any, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> Value:
        """Return the value of a call. A call with side effects is appended to `scope`."""
        callee, operands = self._specialise_function(function, arguments, keywords)
        match callee.body:
            case []:
                return None
            case [Return(Variable() as variable)] if variable in callee.inputs:
                return operands[0]
            case [Return(Variable() as variable)]:
                return variable
        if (constant := _get_constant_result(callee)) is not None:
            return Literal(constant)
        for parameter, operand in zip(callee.inputs, operands, strict=True):
            if isinstance(operand, Variable) and operand in scope.temporaries:
                operand.name = parameter.name if len(parameter.name) > 1 else operand.name
        outputs = tuple(scope.create_temporary(each.name, each.type) for each in callee.outputs)
        call = Call(callee, operands, outputs)
        if not callee.return_type:
            scope.body.append(Invoke(call))
            return outputs or None
        return scope.store_temporary(f"{callee.name}_result", call) if callee.writes else call

    def _specialise_function(
        self, function: Any, arguments: Sequence[Value], keywords: dict[str, Value]
    ) -> tuple[Function, tuple[Expression, ...]]:
        """Return `function` for these references and constant integers, and its other arguments."""
        function = getattr(function, "py_func", function)
        if not inspect.isfunction(function) or function.__module__.startswith("numpy"):
            raise TranslationError(f"a call of {getattr(function, '__name__', function)}")
        signature = inspect.signature(function)
        values = signature.bind(*arguments, **keywords).arguments
        inputs: list[Variable] = []
        operands: list[Expression] = []

        def create_input(name: str, operand: Expression) -> Variable:
            inputs.append(Variable(name, operand.type, Storage.INPUT))
            operands.append(operand)
            return inputs[-1]

        parameters: dict[str, Value] = {}
        for name, parameter in signature.parameters.items():
            value = values.get(name, Literal(parameter.default))
            if isinstance(value, ArrayView):
                value = value.replace_variable_indices(
                    lambda role, index, name=name: create_input(f"{name}_{role}", index)  # type: ignore[misc]
                )
            elif is_expression(value):
                value = convert_type(value, float) if parameter.annotation is float else value
                constant = None if value.type is float else get_constant(value)
                is_library = function.__module__.endswith(".library")
                if constant is None or is_library:
                    value = create_input(name, value)
                elif not (isinstance(value, Variable) and value.storage is Storage.CONSTANT):
                    value = Literal(constant)
            elif isinstance(value, tuple):
                raise TranslationError("a tuple as an argument")
            parameters[name] = value

        key = function, *map(_create_argument_key, parameters.values())
        if key not in self._functions:
            callee = self._translate_function(function, parameters, inputs)
            reads = collect_reads(callee.body)
            callee.inputs = [variable for variable in inputs if variable in reads]
            self._functions[key] = callee, [inputs.index(variable) for variable in callee.inputs]
        callee, indices = self._functions[key]
        return callee, tuple(operands[index] for index in indices)

    def _translate_function(
        self, function: Callable[..., Any], parameters: dict[str, Value], inputs: list[Variable]
    ) -> Function:
        node = read_source(function).get_definition(function.__code__.co_firstlineno)
        result = _declare_function(function, node, parameters, inputs)
        assigned_names, local_types = list_assigned_names(node), dict[str, ScalarType]()
        while True:
            scope = Scope(local_types)
            translator = StatementTranslator(self, function, scope)
            translator.result = result
            try:
                for name, value in parameters.items():
                    if name in assigned_names and is_expression(value):
                        scope.append_assignment(scope.declare_local(name, value.type), value)
                    else:
                        scope.bind_reference(name, value)
                translator.translate_block(node.body)
            except TypeWidened:
                continue
            break
        for variable in inputs:  # Structured Text forbids an assignment to an input
            variable.name += "_in" * (variable.name in assigned_names)
        result.body = remove_dead_code(scope.body)
        return result


def _declare_function(
    function: Callable[..., Any],
    node: ast.AST,
    parameters: dict[str, Value],
    inputs: list[Variable],
) -> Function:
    name, annotation = function.__name__.strip("_"), inspect.signature(function).return_annotation
    if isinstance(receiver := parameters.get("self"), Component):
        name = f"{receiver.name}_{name}"
    result = Function(name, inspect.getdoc(function) or "", inputs, [])
    result.variant = tuple(map(_format_argument, parameters.values()))
    if annotation in _SCALAR_TYPES:
        result.return_type = annotation
    elif types := get_args(annotation):
        tuples = (each.value for each in ast.walk(node) if isinstance(each, ast.Return))
        items = next((each.elts for each in tuples if isinstance(each, ast.Tuple)), [])
        for index, output_type in enumerate(types):
            stem = getattr(items[index], "id", "value") if items else "value"
            result.outputs.append(Variable(f"{stem}_out", output_type, Storage.OUTPUT))
    return result


def _create_argument_key(value: Value) -> object:
    match value:
        case Variable(storage=Storage.INPUT):
            return value.type
        case ArrayView(array, length, indices, offset):
            return array, length, *map(get_constant, (*indices, offset))
    return value


def _format_argument(value: Value) -> str:
    match value:
        case ArrayView(Variable(name, component=Component(name=owner))):
            return f"{owner} {name}"
        case Component(name) | ArrayView(Variable(name)) | Variable(name, storage=Storage.CONSTANT):
            return name
        case Literal(constant):
            return str(constant).lower().replace("-", "minus_")
    return ""


def _get_constant_result(function: Function) -> Scalar | None:
    """Return the only value that `function` returns, if it has no other effect."""
    returns = (node for node in walk_nodes(function.body) if isinstance(node, Return))
    values = {get_constant(node.value) if node.value else None for node in returns}
    return values.pop() if len(values) == 1 and not function.writes else None


def _iterate_callees(function: Function) -> Iterator[Function]:
    """Yield `function` after its callees, with repetitions."""
    calls = (node for node in walk_nodes(function.body) if isinstance(node, Call))
    for callee in dict.fromkeys(call.function for call in calls):
        yield from _iterate_callees(callee)
    yield function


def _create_unit(public: list[Function], symbols: SymbolTable) -> Unit:
    functions = list(dict.fromkeys(each for root in public for each in _iterate_callees(root)))
    _rename_variants(functions)
    used = list_variables(statement for function in functions for statement in function.body)
    state: dict[Component, list[Variable]] = {}
    constants = [each for each in used if each.storage is Storage.CONSTANT and not each.component]
    constants.sort(key=lambda constant: constant.name.upper())
    for component in symbols.components.values():
        members = {each.name: each for each in used if each.component is component}
        for variable in filter(None, map(members.get, list_fields(component.instance))):
            is_state = variable.storage is Storage.STATE
            (state.setdefault(component, []) if is_state else constants).append(variable)
    counters = [Variable(name, int, Storage.LOCAL) for name in "ijk"]
    body = [
        statement
        for variables in state.values()
        for variable in variables
        for statement in create_initialisation(variable, counters)
    ]
    comment = "Set the state to that at the start of a run."
    return Unit([*functions, Function("init", comment, [], body, is_public=True)], state, constants)


def _rename_variants(functions: list[Function]) -> None:
    """Append the arguments that differ to the names of one function's specialisations."""
    for name in {function.name for function in functions}:
        variants = [function for function in functions if function.name == name]
        shared = set.intersection(*(set(" ".join(each.variant).split()) for each in variants))
        for function in variants:
            labels = dict.fromkeys(" ".join(function.variant).split())
            function.name = "_".join([name, *(each for each in labels if each not in shared)])


def create_initialisation(variable: Variable, counters: Sequence[Variable]) -> list[Statement]:
    """Return statements that set `variable` to its `value`. A loop fills an array's zeros."""
    if not variable.shape:
        return [Assign(variable, Literal(variable.value))]
    statements: list[Statement] = []
    if not variable.value.all():
        indices = tuple(counters[: len(variable.shape)])
        statements = [Assign(Element(variable, indices), Literal(variable.type(0)))]
        for counter, length in reversed(list(zip(indices, variable.shape, strict=True))):
            statements = [For(counter, Literal(0), Literal(length), 1, statements)]
    for index in np.argwhere(variable.value).tolist():
        element = Element(variable, tuple(map(Literal, index)))
        statements.append(Assign(element, Literal(variable.value.item(*index))))
    return statements
