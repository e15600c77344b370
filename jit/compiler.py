"""Translation of a function to an object file. Only a miss in the disk cache imports this module.

Numba would optimise every function in a chain of calls, and generate its machine code. Here it only
translates them to LLVM, which then optimises the linked module once.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import codegen, compiler, environment, errors, target_extension
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from . import vector_lowering  # noqa: F401  (registers types)
from .loader import ENTRY_NAME, CompilationError, MachineCode

# Numba's own version of this function would import Numba to return a named tuple or an array.
_UNPICKLE_ASSEMBLY = """
@laserloop_unpickle = external global i8
declare ptr @PyBytes_FromStringAndSize(ptr, i64)
declare ptr @PyObject_CallFunctionObjArgs(ptr, ...)
declare void @Py_DecRef(ptr)
define linkonce_odr ptr @numba_unpickle(ptr %data, i32 %size, ptr %hash) noinline {
  %length = sext i32 %size to i64
  %bytes = call ptr @PyBytes_FromStringAndSize(ptr %data, i64 %length)
  %value = call ptr (ptr, ...) @PyObject_CallFunctionObjArgs(
    ptr @laserloop_unpickle, ptr %bytes, ptr null)
  call void @Py_DecRef(ptr %bytes)
  ret ptr %value
}
"""


class _DeferredLibrary(codegen.JITCodeLibrary):
    """Holds the unoptimised LLVM code of one function, and refers to that of its callees."""

    def add_llvm_module(self, module: Any) -> None:
        self._final_module.link_in(module)

    def finalize(self) -> None:
        self._finalized = True

    def link_callees(self) -> Any:
        """Return a new module with this library and each that it depends on."""
        module, libraries = self._final_module.clone(), [self]
        for library in libraries:
            libraries += [
                each for each in dict.fromkeys(library._linking_libraries) if each not in libraries
            ]
        # Numba's libraries come last, because the linker copies only what is referred to.
        for library in sorted(libraries[1:], key=lambda each: not isinstance(each, type(self))):
            is_deferred = isinstance(library, _DeferredLibrary)
            source = library._final_module if is_deferred else library._get_module_for_linking()
            module.link_in(source, preserve=True)
        return module

    def _get_module_for_linking(self) -> Any:
        """Return the code for a caller that Numba compiles itself."""
        module = self.link_callees()
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"
        return module


class _DeferredCompiler(compiler.Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _DeferredLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = state.flags.no_cpython_wrapper = True
        state.flags.no_cfunc_wrapper = True
        result = super().compile_extra(function)
        # Numba identifies a compiled function by a distinct built-in function.
        entry_point = object().__sizeof__
        state.targetctx.insert_user_function(entry_point, result.fndesc, [state.library])
        return result._replace(entry_point=entry_point)


_create_decorator = partial(numba.jit, pipeline_class=_DeferredCompiler)


def create_dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    """Return a Numba dispatcher for `function` that only compiled code can call."""
    if "fastmath" in options:
        options["fastmath"] = set(options["fastmath"])
    return _create_decorator(error_model="numpy", **options)(function)


def create_intrinsic_type(definition: Callable[..., Any]) -> Any:
    intrinsic = numba.extending.intrinsic(prefer_literal=True)(definition)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(intrinsic)


def compile_python_function(
    function: Callable[..., Any], arguments: Sequence[Any], options: dict[str, Any]
) -> MachineCode:
    """Compile `function` for the types of `arguments`, with CPython's calling convention."""
    with _open_compilation():
        result, library = _translate_function(
            function, tuple(map(numba.typeof, arguments)), options
        )
        result.target_context.create_cpython_wrapper(
            library, result.fndesc, result.environment, None, options.get("nogil", False)
        )
        return _emit_code(library, result.fndesc.llvm_cpython_wrapper_name)


def compile_c_function(function: Callable[..., Any], signature: Any) -> MachineCode:
    """Compile `function` for a Numba `signature`, with C's calling convention."""
    with _open_compilation():
        result, library = _translate_function(function, signature, {})
        result.target_context.create_cfunc_wrapper(library, result.fndesc, None, None)
        return _emit_code(library, result.fndesc.llvm_cfunc_wrapper_name)


@contextmanager
def _open_compilation() -> Iterator[None]:
    """Also defer the functions of Numba's library, such as `min`, and translate its errors."""
    decorators, target = target_extension.jit_registry, target_extension.CPU
    with global_compiler_lock:
        original = decorators[target]
        decorators.update({target: _create_decorator})
        try:
            yield
        except errors.NumbaError as error:
            raise CompilationError(str(error)) from None
        finally:
            decorators.update({target: original})


def _translate_function(
    function: Callable[..., Any], signature: Any, options: dict[str, Any]
) -> tuple[Any, _DeferredLibrary]:
    """Return Numba's result for `function`, and an empty library for its wrapper."""
    dispatcher = create_dispatcher(function, **options)
    dispatcher.compile(signature)
    (result,) = dispatcher.overloads.values()
    library = _DeferredLibrary(result.library.codegen, "wrapper")
    library.add_linking_library(result.library)
    return result, library


def _emit_code(library: _DeferredLibrary, entry_name: str) -> MachineCode:
    module, generator = library.link_callees(), library.codegen
    module.link_in(_parse_unpickler(module.triple, module.data_layout), preserve=True)
    module.get_function(entry_name).name = ENTRY_NAME
    environments = environment.Environment._memo
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY_NAME and value.name not in environments:
            value.linkage = "internal"
        elif value.name in environments:
            value.linkage = "linkonce_odr"  # removed if unused, but not assumed to be constant
    module.verify()
    _optimise_module(module, generator)
    names = [variable.name for variable in module.global_variables]
    return MachineCode(
        object_file=generator._tm.emit_object(module),
        constants={name: environments[name].consts for name in names if name in environments},
        has_addresses=any(name.startswith("numba.dynamic.globals") for name in names),
    )


@cache
def _parse_unpickler(triple: str, data_layout: str) -> Any:
    module = llvm.parse_assembly(_UNPICKLE_ASSEMBLY)
    module.triple, module.data_layout = triple, data_layout
    return module


def _optimise_module(module: Any, generator: Any) -> None:
    """Inline, and remove the reference counting that would prevent vectorisation; then optimise."""
    manager = llvm.create_new_module_pass_manager()
    for name in (
        "sroa",
        "simplify_cfg",
        "always_inliner",
        "sroa",
        "instruction_combine",
        "simplify_cfg",
        "refprune",
    ):
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, generator._pass_builder())
    manager, builder = generator._module_pass_manager()
    manager.run(module, builder)
