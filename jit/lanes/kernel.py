"""Compilation, caching and execution of the lane form of a method."""

import hashlib
import math
import threading
from collections.abc import Buffer, Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
lazy from llvmlite import ir
lazy from numba.core import cgutils, types

from ...base.arrays import Indices, Matrix
from ..cache import get_cache_directory, read_cache_file, write_cache_file
from ..dependencies import compute_digest
from ..intrinsics import Intrinsic
from ..kernels import compile_inline_kernel
from ..loader import load_object_file
from .emitter import LANE_COUNT
from .layout import Layout, Slot
from .storage import Variability
lazy from .assembly import compile_assembly, create_assembly

FOLDED_FLOATS, FOLDED_INTEGERS = (0, 1, math.inf, -math.inf), range(-1, 9)
"""These values, and NaN, often turn a feature off or select one, so they are compiled in. All
others are read at run time, so that one kernel serves many scenarios."""

_addresses: dict[bytes, int] = {}
"""The loaded machine code by digest."""

_loading_lock = threading.Lock()


class LaneProgram:
    """The lane form of `method`, for images that have the layout and most values of `image`.

    The empty array `output` stands for a write-only row of floats for each lane.
    """

    def __init__(
        self, method: Callable[[], None], layout: Layout, image: Indices, output: Any
    ) -> None:
        self._method, self._layout, self._image = method, layout, image
        self._output = layout.get_array_slot(output)
        self._variability = {slot: self._classify_slot(slot) for slot in layout.slots}
        self._is_shared, self._is_constant = np.zeros((2, layout.word_count), bool)
        for slot, variability in self._variability.items():
            self._is_shared[slot.span] = True
            self._is_constant[slot.span] = variability is Variability.CONSTANT
        self._is_value = self._is_shared.copy()  # the other words are addresses
        # An inactive lane may read up to one array's size beyond the image.
        self.padded_words = layout.word_count + max(slot.size for slot in layout.slots) + 1
        self._digest: bytes | None = None

    def _classify_slot(self, slot: Slot) -> Variability:
        if slot.shape:
            is_folded = slot.kind is int and not slot.is_writable
        elif slot.kind is float:
            value = float(self._image[slot.offset].view(np.float64))
            is_folded = value in FOLDED_FLOATS or math.isnan(value)
        else:
            is_folded = int(self._image[slot.offset]) in FOLDED_INTEGERS
        return Variability.CONSTANT if is_folded else Variability.UNIFORM

    def has_equal_values(self, first: Buffer, second: Buffer) -> bool:
        """Return whether two images are equal, apart from the addresses in them."""
        differs = np.frombuffer(first, np.int64) != np.frombuffer(second, np.int64)
        return not differs[self._is_value].any()

    def vary_slot_at(self, offset: int) -> None:
        """Make the slot at `offset` varying, for a value that is set after `admit_images`."""
        self._vary_groups({slot.group for slot in self._layout.slots if slot.offset == offset})

    def admit_images(self, images: Indices) -> None:
        """Make each slot varying in which `images` differ from each other, or from a constant."""
        differs = (images[1:] != images[0]).any(axis=0) & self._is_shared
        differs |= (images[0] != self._image) & self._is_constant
        if differs.any():
            self._vary_groups({s.group for s in self._layout.slots if differs[s.span].any()})

    def _vary_groups(self, groups: set[int]) -> None:
        for slot in self._layout.slots:
            if slot.group in groups and slot.size:
                self._variability[slot] = Variability.VARYING
                self._is_shared[slot.span] = self._is_constant[slot.span] = False
        self._digest = None

    @property
    def digest(self) -> bytes:
        """Identifies the machine code for the admitted images."""
        if self._digest is None:
            slots = [
                (slot.offset, slot.shape, slot.kind, slot.is_writable, int(variability))
                for slot, variability in self._variability.items()
            ]
            constants = self._image[self._is_constant].tobytes()
            classes: Any = tuple(dict.fromkeys(type(block) for block in self._layout.blocks))
            code = _compute_code_digest(self._method.__func__, classes)  # type: ignore[attr-defined]
            description = repr((slots, self._layout.structure)).encode()
            self._digest = hashlib.sha256(code + description + constants).digest()
        return self._digest

    def load_kernel(self) -> int:
        """Return the address of the machine code for the admitted images."""
        with _loading_lock:
            if (digest := self.digest) not in _addresses:
                engine = load_object_file(self._get_object_file(digest))
                _addresses[digest] = engine.get_function_address("run_lanes")
            return _addresses[digest]

    def _get_object_file(self, digest: bytes) -> bytes:
        path = get_cache_directory(_compute_checksum) / f"lanes.{digest.hex()[:16]}.nbc"
        code = read_cache_file(path, lambda payload: _compute_checksum(digest, payload))
        if code is None:
            assembly = create_assembly(
                self._method, self._layout, self._image, self._variability, self._output
            )
            code = compile_assembly(assembly)
            write_cache_file(path, _compute_checksum(digest, code), code)
        return code


def _compute_checksum(digest: bytes, code: bytes) -> bytes:
    return hashlib.sha256(digest + code).digest()


@cache
def _compute_code_digest(function: Any, classes: tuple[type, ...]) -> bytes:
    """Return a digest of the methods that `function` can reach, of this package and of the CPU."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return compute_digest(function, classes, sources)


@Intrinsic
def _call_kernel(_context: Any, *arguments: Any) -> Any:
    def generate_code(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        address, *operands = cgutils.unpack_tuple(builder, args[0])
        function_type = ir.FunctionType(ir.VoidType(), [each.type for each in operands])
        builder.call(builder.inttoptr(address, function_type.as_pointer()), operands)

    return types.void(types.StarArgTuple.from_types(arguments)), generate_code


@compile_inline_kernel
def run_lanes(kernel: int, images: Indices, scratch: Indices, output: Matrix) -> None:
    """In compiled code, run `kernel` on up to `LANE_COUNT` rows of `images`.

    `scratch` has `LANE_COUNT` + 1 times `LaneProgram.padded_words` words, and `output` has a row
    for each lane.
    """
    address, word_count = np.int64(scratch.ctypes.data), images.shape[1]
    start = word_count + (-address // 8 - word_count) % LANE_COUNT  # vectors are aligned
    for word in range(word_count):
        scratch[word] = images[0, word]
    for lane in range(LANE_COUNT):
        image = images[min(lane, len(images) - 1)]
        for word in range(word_count):
            scratch[start + word * LANE_COUNT + lane] = image[word]
    _call_kernel(
        kernel, address, address + 8 * start, np.int64(output.ctypes.data), output.shape[1]
    )
