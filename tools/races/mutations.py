"""Small changes to the sync of a kernel's text.

Each call that synchronises is removed, given another id, and given another pipe; each tile group loses its mutex or
event ids, or has one changed; each `phase` is dropped.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from tools.edits import replaced
from tools.races.kernels import Case

FLAG_CALLS = {"post", "take", "sync_src", "sync_dst"}
SYNC_CALLS = FLAG_CALLS | {"mutex_lock", "mutex_unlock", "set_cross_core", "wait_cross_core", "sync_all"}
OTHER_PIPE = {"S": "V", "V": "MTE3", "MTE3": "MTE2", "MTE2": "MTE3", "MTE1": "FIX", "M": "MTE1", "FIX": "MTE2"}


def name_of(node: ast.expr) -> str:
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def _changes_of(call: ast.Call) -> Iterator[tuple[ast.expr | ast.keyword, str]]:
    """Each part of the call to replace, with its replacement."""
    name = name_of(call.func)
    keywords = {keyword.arg: keyword for keyword in call.keywords}
    if name in SYNC_CALLS or name.startswith("bar_"):
        yield call, "None"
        ids = [keywords[key].value for key in ("event_id", "mutex_id") if key in keywords] + call.args[2:]
        for each in ids:
            yield each, f"({ast.unparse(each)}) ^ 1"
        for each in [*call.args, *(keyword.value for keyword in call.keywords)]:
            if name_of(each) in OTHER_PIPE:
                yield each, f"pl.PipeType.{OTHER_PIPE[name_of(each)]}"
    for key in ("phase", "fwd_ids", "bwd_ids"):
        if key in keywords:
            yield keywords[key].value, "None"
    if name == "make_tile_group" and "mutex_ids" in keywords:
        listed = keywords["mutex_ids"].value
        yield (listed, "None") if "depth" in keywords else (keywords["mutex_ids"], f"depth=len({ast.unparse(listed)})")
    for key, other in (("mutex_ids", "31"), ("fwd_ids", "15"), ("bwd_ids", "15")):
        if key in keywords and isinstance(keywords[key].value, ast.List):
            yield from ((each, other) for each in ast.walk(keywords[key].value) if isinstance(each, ast.Constant))
    if name == "tiles":
        yield call.func, "tiles_without_ids"


def mutants_of(case: Case) -> Iterator[tuple[str, str]]:
    """What was changed, and the whole text."""
    text = case.file.read_text()
    tree = ast.parse(text)
    scope = next((each for each in tree.body if getattr(each, "name", "") == case.function), tree)
    # The attention example makes all its groups in one helper. A copy without ids lets them be changed one by one.
    helpers = [ast.unparse(each) for each in tree.body if getattr(each, "name", "") == "tiles"]
    extra = "".join(each.replace("def tiles", "def tiles_without_ids").replace("'auto'", "None") for each in helpers)
    for call in ast.walk(scope):
        for node, new in _changes_of(call) if isinstance(call, ast.Call) else ():
            yield f"line {node.lineno}: {ast.unparse(node)} -> {new}", replaced(text, node, new) + extra
