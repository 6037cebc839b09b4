"""What a pickle would take once loaded, found from its opcodes before any object is built.

Python's loader trusts its input. A few bytes can make it allocate gigabytes for its table of
references, or build a value that refers to its parts so often that nothing can walk it. Keys that
are not text can be chosen so that their hashes collide, and each is then compared with all before.
"""

from __future__ import annotations

import pickle
import pickletools

import numpy as np

from ipad_sim.core.arrays import Ints, compiled

MAX_DEPTH = 100
MAX_KEYS = 20_000
"""That are not text. The tokens of navtest fit, should they be NumPy's strings."""
_VALUE_BYTES = 64
"""About what the least of Python's objects takes. A reference, or a copy in an array, takes 8."""
_REFERENCE_BYTES = 8

_REFUSE, _MAKE, _NAME, _FILL, _MARK, _PUT, _GET, _FRAME, _SKIP, _STOP = range(10)
_OPCODES_BY_EFFECT = {
    _MAKE: "NONE NEWTRUE NEWFALSE BININT BININT1 BININT2 LONG1 BINFLOAT SHORT_BINUNICODE "
    "BINUNICODE BINUNICODE8 SHORT_BINBYTES BINBYTES BINBYTES8 BYTEARRAY8 EMPTY_LIST EMPTY_DICT "
    "EMPTY_SET FROZENSET EMPTY_TUPLE TUPLE1 TUPLE2 TUPLE3 TUPLE REDUCE NEWOBJ",
    _NAME: "GLOBAL STACK_GLOBAL",
    _FILL: "APPEND APPENDS SETITEM SETITEMS ADDITEMS BUILD",
    _MARK: "MARK",
    _PUT: "MEMOIZE BINPUT LONG_BINPUT",
    _GET: "BINGET LONG_BINGET",
    _FRAME: "FRAME",
    _SKIP: "PROTO",
    _STOP: "STOP",
}
"""All that protocols 2 to 5 write for data that does not contain itself."""

# How a value counts as a key: not at all if it is text, whose hash is salted; once if it is a
# number or a call's result; and by its size if it is compared part by part.
_FREE, _ONCE, _BY_SIZE = range(3)
_COST_BY_TYPE = {
    **dict.fromkeys(("str", "bytes"), _FREE),
    **dict.fromkeys(("tuple", "frozenset"), _BY_SIZE),
}
_KEY_STRIDES = {"SETITEM": 2, "SETITEMS": 2, "ADDITEMS": 1, "FROZENSET": 1}
"""Among an opcode's operands, from the first."""

# An opcode is followed by a number of fixed width, then perhaps by that many bytes or by two lines.
_NOTHING, _PAYLOAD, _TWO_LINES = range(3)
_TO_MARK = -1  # In place of a count of operands.
_NEWLINE = ord("\n")
_WIDTH_OF_LENGTH = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}

_SOUND, _MALFORMED, _TOO_LARGE, _TOO_DEEP, _CIRCULAR, _TOO_MANY_KEYS = range(6)
_CAUSES = {
    _MALFORMED: "it is not a whole pickle of protocol 2 or later",
    _TOO_LARGE: "loaded, it would be over the limit of {limit_mib:,} MiB for this file",
    _TOO_DEEP: f"it is nested deeper than the limit of {MAX_DEPTH}",
    _CIRCULAR: "a value in it contains itself, or changes after it is used",
    _TOO_MANY_KEYS: f"its keys that are not plain text are over the limit of {MAX_KEYS:,}",
}


def _opcode_table() -> Ints:
    """(256, 6): effect, width of the number, what follows, operands, key stride, cost as a key."""
    table = np.zeros((256, 6), np.int64)
    opcodes = {opcode.name: opcode for opcode in pickletools.opcodes}
    for effect, names in _OPCODES_BY_EFFECT.items():
        for opcode in (opcodes[name] for name in names.split()):
            width, follows = opcode.arg.n if opcode.arg else 0, _NOTHING
            if width == pickletools.UP_TO_NEWLINE:
                width, follows = 0, _TWO_LINES
            elif width < 0:
                width, follows = _WIDTH_OF_LENGTH[width], _PAYLOAD
            marked = pickletools.markobject in opcode.stack_before
            operands = _TO_MARK if marked else len(opcode.stack_before) - (effect == _FILL)
            stride = _KEY_STRIDES.get(opcode.name, 0)
            made = opcode.stack_after[-1].name if opcode.stack_after else ""
            cost = _COST_BY_TYPE.get(made, _ONCE)
            table[ord(opcode.code)] = effect, width, follows, operands, stride, cost
    return table


_TABLE = _opcode_table()


def check_pickle(content: bytes, limit_bytes: int) -> None:
    """Refuse a pickle that is over a limit, with each reference counted as a copy.

    Raises:
        pickle.UnpicklingError: With the cause.
    """
    verdict = _follow(np.frombuffer(content, np.uint8), _TABLE, limit_bytes)
    if verdict != _SOUND:
        raise pickle.UnpicklingError(_CAUSES[verdict].format(limit_mib=limit_bytes >> 20))


@compiled
def _argument(content: Ints, start: int, width: int, follows: int) -> tuple[int, int]:
    """An opcode's number, and where the next opcode begins: past the content if it is cut short."""
    number, end, beyond = 0, start + width, len(content) + 1
    if end > len(content):
        return 0, beyond
    for place in range(end - 1, start - 1, -1):
        number = min(number * 256 + int(content[place]), beyond)
    if follows == _PAYLOAD:
        end += number
    for _ in range(2 if follows == _TWO_LINES else 0):
        while end < len(content) and content[end] != _NEWLINE:
            end += 1
        end += 1
    return number, end


@compiled
def _follow(content: Ints, table: Ints, limit_bytes: int) -> int:
    """Do as the loader would, with each value's size and depth in place of the value."""
    sizes, depths, in_use = [0], [0], [True]  # By value. The first is a floor under the stack.
    costs, keys_within = [_FREE], [0]  # Likewise: how it counts as a key, and the keys in it.
    stack, marks, memo = [0], [1], [0][:0]
    total = total_keys = start = frame_end = 0
    while start < len(content):
        row = table[content[start]]
        effect, width, follows, operands, key_stride = row[0], row[1], row[2], row[3], row[4]
        number, end = _argument(content, start + 1, width, follows)
        if effect == _REFUSE or end > len(content) or start < frame_end < end:
            return _MALFORMED
        if effect == _STOP:
            return _SOUND
        if effect == _FRAME:
            if start < frame_end:
                return _MALFORMED
            frame_end = end + number
        elif effect == _MARK:
            marks.append(len(stack))
            total += _VALUE_BYTES
        elif effect == _PUT:
            if width == 0 or number == len(memo):
                memo.append(stack[-1])
                total += _REFERENCE_BYTES
            elif number < len(memo):
                memo[number] = stack[-1]
            else:
                return _MALFORMED
        elif effect == _GET:
            if number >= len(memo):
                return _MALFORMED
            stack.append(memo[number])
            in_use[stack[-1]] = True
            total += sizes[stack[-1]]
            total_keys += keys_within[stack[-1]]
        elif effect != _SKIP:
            if operands == _TO_MARK and len(marks) == 1:
                return _MALFORMED
            first = marks.pop() if operands == _TO_MARK else len(stack) - operands
            if first < marks[-1]:
                return _MALFORMED
            size, depth, keys = 0, 0, 0
            while len(stack) > first:
                part = stack.pop()
                size, depth = size + sizes[part], max(depth, depths[part] + 1)
                keys += keys_within[part]
                if key_stride and (len(stack) - first) % key_stride == 0 and costs[part] != _FREE:
                    cost = 1 if costs[part] == _ONCE else sizes[part] // _REFERENCE_BYTES
                    keys, total_keys = keys + cost, total_keys + cost
            if effect != _FILL:
                stack.append(len(sizes))
                sizes.append(_REFERENCE_BYTES + end - start)
                depths.append(0)
                in_use.append(effect == _NAME)
                costs.append(row[5])
                keys_within.append(0)
                total += _VALUE_BYTES + end - start
            elif in_use[stack[-1]]:
                return _CIRCULAR
            sizes[stack[-1]] += size
            keys_within[stack[-1]] += keys
            depths[stack[-1]] = max(depths[stack[-1]], depth)
            if depth > MAX_DEPTH:
                return _TOO_DEEP
        if total > limit_bytes:
            return _TOO_LARGE
        if total_keys > MAX_KEYS:
            return _TOO_MANY_KEYS
        start = end
    return _MALFORMED
