"""Rules for kernels with an automatic pipeline, which the device's compiler plans from their source text."""

from __future__ import annotations

import ast
from typing import Any

from tilepipe.frontend.cells import Struct, StructArray
from tilepipe.frontend.operations import Method, Operation
from tilepipe.frontend.stages import CONFIG, Stage
from tilepipe.frontend.symbolic import is_kind
from tilepipe.frontend.tile_type import TileType
from tilepipe.portability.host_values import dotted_name, is_operation
from tilepipe.portability.review import Review, Role
from tilepipe.portability.rules import AUGUST, TODAY, Breach, Breaches, rule

_ACCESSORS = ("current", "next", "previous")

_EXAMPLE = """\
# on the host
 @pl.pipeline.stage
 def produce(shared, parts, task):
{produce}
 @pl.pipeline.stage
 def consume(shared, lefts, task):
     slot = shared.next()
{consume}
     pl.move(left, slot)
 @pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=1))
 def kernel(n: pl.DT_INT64):
{before}
     shared = pl.make_tile_group(
{kind}
         addrs=0, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=[2, 3])
     parts = pl.make_tile_group(
         type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Vec, layout=pl.NZ),
         addrs=0, mutex_ids=[2])
     lefts = pl.make_tile_group(
         type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Left),
         addrs=0, mutex_ids=[3])
     for i in pl.range(n):
{inside}
         with pl.section_vector():
             produce(shared, parts, task)
         with pl.section_cube():
             consume(shared, lefts, task)
 kernel[None, 1](2)
"""
_PARTS = {
    "produce": "     slot = shared.next()\n     pl.insert(slot, parts.current(), [0, 0])",
    "consume": "     left = lefts.current()",
    "kind": "         type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Mat),",
    "before": '     task = pl.struct("Task", index=0)',
    "inside": "         task.index = i",
}


def _example(**parts: str) -> str:
    """One small pipeline, with the parts that a rule is about."""
    return _EXAMPLE.format(**(_PARTS | parts))


def _is_pipelined(review: Review) -> bool:
    return review.walk.constants.get(CONFIG) is not None


def _is_in_stage(review: Review) -> bool:
    return review.frame.role is Role.STAGE and _is_pipelined(review)


def _keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


def _spells_memory(node: ast.expr | None) -> bool:
    return node is not None and dotted_name(node)[-2:-1] == ["MemorySpace"]


def _declares_shared_group(review: Review, node: ast.Call) -> bool:
    has_events = any(review.value(_keyword(node, name)) for name in ("fwd_ids", "bwd_ids"))
    return has_events and _is_pipelined(review) and is_operation(review.value(node.func), "make_tile_group")


def _calls_that_gave(review: Review, value: Any) -> list[ast.Call]:
    """The calls in the current function whose result was `value`."""
    return [node for node, each in review.frame.values.items() if each is value and isinstance(node, ast.Call)]


def _shared_groups(review: Review) -> list[Any]:
    """The tile groups with event ids that the kernel has declared so far. Stages pass data through these."""
    return review.rule_state.setdefault(_shared_groups, [])  # type: ignore[no-any-return]


def _is_shared(review: Review, group: Any) -> bool:
    return any(group is each for each in _shared_groups(review))


def _name_of_group(node: ast.AST) -> str:
    """The name in `name.next()`, `name[i]` and the like. Empty for any other node."""
    match node:
        case ast.Call(ast.Attribute(ast.Name(name), accessor)) if accessor in _ACCESSORS:
            return name
        case ast.Subscript(ast.Name(name)):
            return name
    return ""


def _group_taken_from(review: Review, node: ast.AST) -> Any:
    if isinstance(node, ast.Subscript):
        return review.value(node.value)
    method = review.value(getattr(node, "func", None))
    return method.owner if isinstance(method, Method) else None


@rule(
    "slot-taken-plainly",
    ast.Call,
    ast.Subscript,
    evidence="A R",
    statement="In a stage, a slot of a group with event ids that is not taken by a plain `name = group.next()`.",
    help="assign the slot to a name, on a line of its own",
    example=_example(
        produce="-    pl.insert(shared.next(), parts.current(), [0, 0])\n" + _PARTS["produce"].replace("     ", "+    ")
    ),
)
def _slot_taken(review: Review, node: ast.Call | ast.Subscript) -> Breaches:
    parent = review.parent(node)
    is_plain = isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Name)
    if _is_in_stage(review) and not is_plain and _is_shared(review, _group_taken_from(review, node)):
        yield Breach(f"the device's pipeline pass does not see `{ast.unparse(node)}` here")


@rule(
    "shared-memory-written-out",
    ast.Call,
    evidence="A R",
    statement="A group with event ids whose `target_memory` is given through a name, or left out.",
    help="write target_memory=pl.MemorySpace.Vec or pl.MemorySpace.Mat in its TileType",
    example=_example(
        kind="-        type=pl.TileType(shape=[16, 16], dtype=pl.DT_FP16, target_memory=Mat),\n+" + _PARTS["kind"][1:]
    ),
)
def _shared_memory(review: Review, node: ast.Call) -> Breaches:
    if not _declares_shared_group(review, node):
        return
    _shared_groups(review).append(review.value(node))
    makers = _calls_that_gave(review, review.value(_keyword(node, "type")))
    memories = [_keyword(call, "target_memory") for call in makers if review.value(call.func) is TileType]
    if not any(map(_spells_memory, memories)):
        yield Breach("the device's pipeline pass cannot tell which memory this group lies in")


@rule(
    "shared-type-in-place",
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="A group with event ids whose `type` is a name, or that a helper makes.",
    help="make it in the kernel, with type=pl.TileType(...) in the call",
    example=_example(
        before=f"-    kind = {_PARTS['kind'].partition('=')[2][:-1]}\n{_PARTS['before']}",
        kind="-        type=kind,\n+" + _PARTS["kind"][1:],
    ),
)
def _shared_type(review: Review, node: ast.Call) -> Breaches:
    is_in_place = review.frame.role is Role.KERNEL and isinstance(_keyword(node, "type"), ast.Call)
    if not is_in_place and _declares_shared_group(review, node):
        yield Breach("August's pipeline pass reads this group only from a call in the kernel that spells its TileType")


def _is_spelled_in_kernel(review: Review, name: str) -> bool:
    """Whether the kernel's own text assigns to `name` a group that says which memory it lies in."""
    for node in ast.walk(review.frames[0].source.node):
        match node:
            case ast.Assign([ast.Name(target)], ast.Call() as call) if target == name:
                kind = _keyword(call, "type")
                if isinstance(kind, ast.Call) and _spells_memory(_keyword(kind, "target_memory")):
                    return True
    return False


@rule(
    "partner-from-a-group",
    ast.Call,
    dialects=AUGUST,
    evidence="A",
    statement="In a stage, a `move` between a shared slot and a tile that is not a named slot of a group. "
    "The group must have the name that the kernel gives it, in a call that spells its `target_memory`.",
    help="in the kernel, write `name = pl.make_tile_group(type=pl.TileType(..., target_memory=pl.MemorySpace...))`; "
    "call the stage's parameter `name` too, and assign its slot to a name in the stage",
    example=_example(
        consume="-    left = tile([16, 16], pl.DT_FP16, pl.MemorySpace.Left, pl.NZ)\n+" + _PARTS["consume"][1:]
    ),
)
def _partner(review: Review, node: ast.Call) -> Breaches:
    if not _is_in_stage(review) or not is_operation(review.value(node.func), "move"):
        return
    tiles = [review.value(argument) for argument in node.args[:2]]
    slots = [(each, value) for each, value in review.frame.values.items() if any(value is tile for tile in tiles)]
    is_shared = any(_is_shared(review, _group_taken_from(review, each)) for each, _ in slots)
    for tile, argument in zip(tiles, node.args, strict=False):
        origins = [each for frame in review.frames for each, value in frame.values.items() if value is tile]
        groups = [name for name in map(_name_of_group, origins) if name]
        is_the_shared_one = any(_is_shared(review, _group_taken_from(review, each)) for each in origins)
        is_known = any(is_the_shared_one or _is_spelled_in_kernel(review, name) for name in groups)
        if is_shared and not is_known:
            yield Breach(f"August's pipeline pass cannot tell which memory `{ast.unparse(argument)}` lies in", argument)


@rule(
    "shared-slot-by-its-name",
    ast.Call,
    dialects=AUGUST,
    enforcer="chip",
    evidence="A",
    statement="In a stage, a shared slot that reaches an operation through an expression. The pipeline pass misses the "
    "access, and then refuses the group or gives the access no events.",
    help="pass the slot's own name",
    example=_example(
        produce="     slot = shared.next()\n-    pl.insert((slot, slot)[0], parts.current(), [0, 0])\n"
        "+    pl.insert(slot, parts.current(), [0, 0])"
    ),
)
def _slot_by_name(review: Review, node: ast.Call) -> Breaches:
    if not _is_in_stage(review) or not isinstance(review.value(node.func), Operation):
        return
    for argument in node.args:
        tile = review.value(argument)
        if isinstance(argument, ast.Name) or not is_kind(tile, "tile"):
            continue
        origins = [each for each, value in review.frame.values.items() if value is tile and each is not argument]
        if any(_is_shared(review, _group_taken_from(review, each)) for each in origins):
            yield Breach(f"August's pipeline pass does not see the slot in `{ast.unparse(argument)}`", argument)


@rule(
    "struct-of-a-stage",
    ast.Call,
    evidence="A",
    statement="Passing a stage a `struct_array`, or a struct that is made in the stage's own section.",
    help="make one pl.struct before the loop, and assign its fields inside",
    example=_example(
        before='-    task = pl.struct_array(2, "Task", index=0)\n+    task = pl.struct("Task", index=0)',
        inside="-        task[0].index = i\n+        task.index = i",
    ),
)
def _struct_of_stage(review: Review, node: ast.Call) -> Breaches:
    statement = review.parent(node)
    if not isinstance(review.value(node.func), Stage) or not _is_pipelined(review) or statement is None:
        return
    section = review.parent(statement)
    for argument in node.args:
        value = review.value(argument)
        makers = _calls_that_gave(review, value) if isinstance(value, Struct) else []
        is_made_here = isinstance(section, ast.With) and any(each in makers for each in ast.walk(section))
        if isinstance(value, StructArray) or is_made_here:
            yield Breach(f"the device's pipeline pass cannot keep `{ast.unparse(argument)}` for each task", argument)


@rule(
    "reserved-prefix",
    ast.Assign,
    evidence="A",
    statement="A name that starts with `_pl_` in a pipelined kernel.",
    help="rename it",
    example=_example(inside="-        _pl_task_id = i\n" + _PARTS["inside"]),
)
def _reserved_prefix(review: Review, node: ast.Assign) -> Breaches:
    if review.frame.role is Role.KERNEL and _is_pipelined(review) and ast.unparse(node.targets[0]).startswith("_pl_"):
        yield Breach("the device's pipeline pass keeps names that start with `_pl_` for itself", node.targets[0])


@rule(
    "pipeline-has-stages",
    ast.FunctionDef,
    ast.Module,
    evidence="A",
    statement="`pipeline=` on a kernel that calls no stage.",
    help="leave `pipeline=` out, or decorate the stages with @pl.pipeline.stage",
    example="""
    # on the host
    -@pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=1))
    +@pl.jit()
     def kernel(n: pl.DT_INT64):
         pass
     kernel[None, 1](1)
    """,
)
def _has_stages(review: Review, node: ast.FunctionDef | ast.Module) -> Breaches:
    if isinstance(node, ast.FunctionDef):
        review.rule_state[Stage] = review.rule_state.get(Stage) or review.frame.role is Role.STAGE
    elif _is_pipelined(review) and not review.rule_state[Stage]:
        yield Breach("the device's compiler refuses `pipeline=` without a stage", review.walk.kernel.node)


def _calls_stage(review: Review, statement: ast.stmt) -> bool:
    call = statement.value if isinstance(statement, ast.Expr) else None
    return isinstance(call, ast.Call) and isinstance(review.value(call.func), Stage)


@rule(
    "stage-alone-in-its-section",
    ast.With,
    dialects=TODAY,
    evidence="P",
    statement="A statement beside a stage's call in its section, or between the sections of two stages.",
    help="move it into a stage, or before the first section",
    example="""
    # in a pipeline
     for i in pl.range(n):
    +    twice = 2 * i
         with pl.section_vector():
             idle(i)
    -    twice = 2 * i
         with pl.section_cube():
             idle(twice)
    """,
)
def _stage_alone(review: Review, node: ast.With) -> Breaches:
    if not _is_pipelined(review) or not any(_calls_stage(review, each) for each in node.body):
        return
    strays = [each for each in node.body if not _calls_stage(review, each)]
    # The sections of the other kind of core are not walked, so any earlier section counts as a stage's.
    siblings = getattr(review.parent(node), "body", [])
    earlier = siblings[: siblings.index(node)] if node in siblings else []
    if any(isinstance(each, ast.With) for each in earlier) and not isinstance(earlier[-1], ast.With):
        strays.append(earlier[-1])
    for stray in strays:
        yield Breach(
            "the device's pipeline pass takes only the stages' calls from the first section to the last", stray
        )


@rule(
    "one-stage-in-a-section",
    ast.With,
    evidence="P",
    statement="A section that calls two stages. Tilepipe runs them as one.",
    help="merge the two into one stage",
    example="""
    # in a pipeline
     for i in pl.range(n):
         with pl.section_vector():
             idle(i)
    -        idle(i)
         with pl.section_cube():
             idle(i)
    """,
)
def _one_stage(review: Review, node: ast.With) -> Breaches:
    calls = [each for each in node.body if _calls_stage(review, each)] if _is_pipelined(review) else []
    for call in calls[1:]:
        yield Breach("the device's pipeline pass takes only one stage in a section", call)


@rule(
    "simt-in-pipeline",
    ast.FunctionDef,
    dialects=TODAY,
    evidence="P",
    statement="A SIMT function in a pipelined kernel.",
    help="use a vector function on registers, or write the pipeline by hand",
    example="""
    # in a pipeline
     @pl.vector_function(mode="simt", max_threads=32)
     def work(count):
         pass
     with pl.section_vector():
    -    work[1](n)
    +    pass
     for i in pl.range(n):
         with pl.section_vector():
             idle(i)
         with pl.section_cube():
             idle(i)
    """,
)
def _simt_in_pipeline(review: Review, node: ast.FunctionDef) -> Breaches:
    if (
        review.frame.role is Role.SIMT_FUNCTION
        and review.frames[-2].role is not Role.SIMT_FUNCTION
        and _is_pipelined(review)
    ):
        yield Breach("the device's compiler refuses SIMT code in a kernel with `pipeline=`")
