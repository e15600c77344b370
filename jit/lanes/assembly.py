"""Translation of a method to an LLVM module, and of that module to an object file."""

from collections.abc import Callable, Mapping
from typing import Any

import llvmlite.binding as llvm

from ...base.arrays import Indices
from ..dependencies import PROCESSOR
from .emitter import Emitter, UnsupportedCodeError
from .layout import Layout, Slot
from .storage import Storage, Variability
from .translator import Translator

MAX_LINE_COUNT = 200_000

_SIGNATURE = (
    "define void @run_lanes(ptr noalias %uniform, ptr noalias %lanes, ptr noalias %output, "
    "i64 %output_stride) nounwind alignstack(64)"
)
# Instruction combining would narrow the masks to single bits, and value numbering causes spills.
_PASSES = ("sroa", "sccp", "simplify_cfg", "jump_threading", "aggressive_dce")

_TRANSLATION_ERRORS = AttributeError, IndexError, NameError, OSError, RecursionError, TypeError
"""Raised for code that has no source file, or that is outside the translated subset."""


def create_assembly(
    method: Callable[[], None],
    layout: Layout,
    image: Indices,
    initial_variability: Mapping[Slot, Variability],
    output: Slot,
) -> str:
    """Translate `method` until no store promotes a slot, and return the LLVM module."""
    variability = dict(initial_variability)
    packages = [name.partition(".")[0] for name in (__name__, method.__module__, "numba")]
    while True:
        emitter = Emitter()
        storage = Storage(emitter, image, variability, output)
        try:
            Translator(emitter, storage, layout, packages).call_function(method)
        except _TRANSLATION_ERRORS as error:
            raise UnsupportedCodeError(str(error)) from error
        if len(emitter.lines) > MAX_LINE_COUNT:
            raise UnsupportedCodeError(f"more than {MAX_LINE_COUNT} instructions")
        if not storage.has_promoted:
            body = ["entry:", *emitter.prologue.values(), *emitter.lines, "ret void"]
            return "\n".join([*emitter.declarations.values(), _SIGNATURE, "{", *body, "}"])


def compile_assembly(assembly: str) -> bytes:
    """Return an object file for this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, name, features = PROCESSOR
    target: Any = llvm.Target.from_triple(triple)
    machine = target.create_target_machine(cpu=name, features=features, opt=2, jit=True)
    module = llvm.parse_assembly(assembly)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    manager = llvm.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
    return bytes(machine.emit_object(module))
