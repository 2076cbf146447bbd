"""Small changes to the data that a kernel's text moves. Every line keeps its number.

Each load, move, fill, valid shape and store to anything but the result is dropped. Each valid shape, count and loop is
shortened. Each tile is moved, and so is each access of a vector or SIMT function.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tools.edits import Part, replaced
from tools.races.kernels import Case

Changes = Iterator[tuple[Part, str]]
Functions = dict[str, ast.FunctionDef]

TILE_WRITES = {
    f"pl.{name}" for name in "load load_tile move insert expands fillpad fill_index init_output set_validshape".split()
}
STORES = {"pl.store", "pl.store_tile", "pl.setval"}
REGISTER_ACCESSES = {
    f"vf.{name}"
    for name in """load load_align load_unalign gather store store_align store_unalign store_unalign_post scatter
    squeeze_store_unalign squeeze_store_unalign_post""".split()
}
#: The position of the argument that counts lanes.
LANE_COUNTS = {"vf.update_mask": 0, "vf.store": 2, "vf.store_unalign": 3}
#: By the name of a parameter that takes an address, how far to move it: by one block, and by whole fractals.
ADDRESS_STEPS = {"addr": (32, 1024), "addrs": (32, 1024), "address": (32, 1024), "kib": (1,)}
#: In elements. It keeps an access of 16 or 32 bits aligned, and leaves most of its lanes on the same data.
REGISTER_STEP = 16


def _is_result(target: ast.expr) -> bool:
    """A kernel is free to leave its result unwritten, so dropping that store is no fault that it could be told of."""
    return ast.unparse(target).startswith("out")


def _drops(statement: ast.AST) -> Changes:
    if isinstance(statement, ast.Expr | ast.Assign) and isinstance(call := statement.value, ast.Call):
        name = ast.unparse(call.func)
        is_write = name in TILE_WRITES or (name in STORES and not _is_result(call.args[0]))
        if is_write or name in REGISTER_ACCESSES or name == "vf.full":
            yield statement, "pass"


def _shorter(extent: str) -> list[str]:
    """One less mostly stays inside a block of 32 bytes, and a half leaves whole blocks out."""
    return ["0"] if extent == "1" else [f"({extent}) - 1", f"({extent}) // 2"]


def _shortenings(call: ast.Call, functions: Functions) -> Changes:
    name = ast.unparse(call.func)
    extents: list[ast.expr] = []
    if name == "pl.set_validshape" and isinstance(shape := call.args[1], ast.List):
        extents = shape.elts
    elif name == "pl.set_validshape":
        rows, cols = (f"{ast.unparse(shape)}[{axis}]" for axis in (0, 1))
        yield from ((shape, f"[{each}, {cols}]") for each in _shorter(rows))
        yield from ((shape, f"[{rows}, {each}]") for each in _shorter(cols))
    elif name == "pl.range":
        stop, step = call.args[len(call.args) > 1], ast.unparse(call.args[2]) if call.args[2:] else "1"
        yield stop, f"({ast.unparse(stop)}) - ({step})"
    elif name == "pl.init_output":
        extents = [keyword.value for keyword in call.keywords if keyword.arg == "size"]
    elif name in LANE_COUNTS:
        extents = call.args[LANE_COUNTS[name] :][:1]
    elif isinstance(call.func, ast.Subscript) and _is_simt(functions.get(ast.unparse(call.func.value))):
        extents = [call.func.slice]
    yield from ((extent, each) for extent in extents for each in _shorter(ast.unparse(extent)))


def _moves(call: ast.Call, functions: Functions) -> Changes:
    name = ast.unparse(call.func)
    parameters = [each.arg for each in functions[name].args.args] if name in functions else []
    named = [*zip(parameters, call.args, strict=False), *((each.arg or "", each.value) for each in call.keywords)]
    for parameter, address in named:
        for each in address.elts if isinstance(address, ast.List) else [address]:
            yield from ((each, f"({ast.unparse(each)}) + {step}") for step in ADDRESS_STEPS.get(parameter, ()))
    if name in REGISTER_ACCESSES:
        yield call.args[0], f"({ast.unparse(call.args[0])}) + {REGISTER_STEP}"


def _is_simt(function: ast.FunctionDef | None) -> bool:
    return function is not None and any("simt" in ast.unparse(each) for each in function.decorator_list)


def _changes_of_threads(node: ast.AST) -> Changes:
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
        yield node, "pass"
    if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Tuple):
        yield node.slice.elts[-1], f"({ast.unparse(node.slice.elts[-1])}) + 1"


def _changes_of(function: ast.FunctionDef, functions: Functions) -> Changes:
    is_simt = _is_simt(function)
    for node in ast.walk(function):
        yield from _drops(node)
        if isinstance(node, ast.Call):
            yield from _shortenings(node, functions)
            yield from _moves(node, functions)
        if is_simt:
            yield from _changes_of_threads(node)


def _functions_in(text: str) -> Functions:
    return {each.name: each for each in ast.parse(text).body if isinstance(each, ast.FunctionDef)}


def _globals_of(function: ast.FunctionDef) -> set[str]:
    names = [each for each in ast.walk(function) if isinstance(each, ast.Name)]
    own = {each.id for each in names if isinstance(each.ctx, ast.Store)} | {each.arg for each in function.args.args}
    return {each.id for each in names} - own


def text_of(case: Case) -> str:
    """The case's file, with blank lines for the functions that it does not use."""
    text = case.file.read_text()
    if case.function is None:
        return text
    unused = _functions_in(text)
    pending = [unused.pop(case.function)]
    while pending:
        pending += [unused.pop(name) for name in _globals_of(pending.pop()) & unused.keys()]
    lines = text.splitlines()
    for function in unused.values():
        first = min((each.lineno for each in function.decorator_list), default=function.lineno)
        for line in range(first - 1, function.end_lineno or first):
            lines[line] = ""
    return "\n".join(lines) + "\n"


def mutants_of(text: str) -> Iterator[tuple[str, str]]:
    """What was changed, and the whole text."""
    functions = _functions_in(text)
    changes = [change for function in functions.values() for change in _changes_of(function, functions)]
    for part, new in sorted(changes, key=lambda change: (change[0].lineno, change[0].col_offset)):
        continuations = " \\\n" * ((part.end_lineno or part.lineno) - part.lineno)
        where = f"line {part.lineno}:{part.col_offset + 1}"
        yield f"{where}: {ast.unparse(part)} -> {new}", replaced(text, part, continuations + new)
