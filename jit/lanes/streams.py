"""NumPy's SFC64 generator and its seeding, for many streams at once.

NumPy takes 15 µs to seed one stream, and has no vector form of the generator. The algorithms are
those of Doty-Humphrey's SFC64 and of O'Neill's `seed_seq_fe`, as NumPy documents them.
"""

from typing import Any

from ...base.arrays import Indices
from ..kernels import compile_inline_kernel

_POOL_SIZE, _WARMUP_COUNT, _LOW_BITS = 4, 12, 0xFFFFFFFF


@compile_inline_kernel
def generate_bits(state: Any) -> Any:
    """Advance the four signed words of `state`, and return 64 random bits."""
    a, b, c = state[0], state[1], state[2]
    bits = a + b + state[3]
    # The masks make the shifts logical.
    state[0] = b ^ ((b >> 11) & ((1 << 53) - 1))
    state[1] = c + (c << 3)
    state[2] = ((c << 24) | ((c >> 40) & ((1 << 24) - 1))) + bits
    state[3] = state[3] + 1
    return bits


def generate_fraction(state: Any) -> Any:
    """Return a uniform random number in [0, 1)."""
    return ((generate_bits(state) >> 11) & ((1 << 53) - 1)) * 2.0**-53


@compile_inline_kernel
def _hash_word(word: int, constant: int, multiplier: int) -> tuple[int, int]:
    """Return the hash of a 32-bit `word`, and the constant for the next one."""
    following = constant * multiplier & _LOW_BITS
    word = (word ^ constant) * following & _LOW_BITS
    return word ^ (word >> 16), following


@compile_inline_kernel
def _mix_word(pool: Indices, index: int, word: int, constant: int) -> int:
    """Mix `word` into `pool[index]`, and return the next constant of the hash."""
    word, constant = _hash_word(word, constant, 0x931E8875)
    word = (pool[index] * 0xCA01F9DD - word * 0x4973F715) & _LOW_BITS
    pool[index] = word ^ (word >> 16)
    return constant


@compile_inline_kernel
def seed_stream(state: Indices, seed: int, spawn_key: Indices) -> None:
    """Set `state` to that of `SFC64(SeedSequence(seed, spawn_key=spawn_key))`, in compiled code.

    Negative items of `spawn_key` are padding.
    """
    pool, constant = state, 0x43B0D7E5
    for index in range(_POOL_SIZE):
        word = (seed >> 32 * index) & _LOW_BITS if index < 2 else 0
        pool[index], constant = _hash_word(word, constant, 0x931E8875)
    for source in range(_POOL_SIZE + len(spawn_key)):
        for target in range(_POOL_SIZE):
            word = pool[source] if source < _POOL_SIZE else spawn_key[source - _POOL_SIZE]
            if source != target and word >= 0:
                constant = _mix_word(pool, target, word, constant)
    words, constant = (pool[0], pool[1], pool[2], pool[3]), 0x8B51F9DD
    for index in range(3):
        low, constant = _hash_word(words[2 * index % _POOL_SIZE], constant, 0x58F38DED)
        high, constant = _hash_word(words[(2 * index + 1) % _POOL_SIZE], constant, 0x58F38DED)
        state[index] = low | high << 32
    state[3] = 1
    for _ in range(_WARMUP_COUNT):
        generate_bits(state)
