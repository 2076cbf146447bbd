"""Reduces a walked vector function to what it does with the names of registers and masks. Calls are inlined."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilepipe.frontend.enums import ENUMS
from tilepipe.frontend.expressions import unwrap_constant
from tilepipe.frontend.merging import leaves_of
from tilepipe.frontend.symbolic import Compound, is_kind, is_static
from tilepipe.frontend.vector_function import RegisterOperation
from tilepipe.portability.calls import arguments_of
from tilepipe.portability.review import Frame

#: On the device these operations make a new mask, whatever name they are assigned to.
MASK_MAKERS = ("create_mask", "get_mask_spr", "mask_gen_with_reg_tensor", "update_mask")


class Place(NamedTuple):
    frame: Frame
    node: Any


class Name(NamedTuple):
    """A name in one call of a function. `item` tells apart the registers in a tuple."""

    frame: Frame
    text: str
    item: int = 0


class Alias(NamedTuple):
    """An assignment or a call that gives the register of `old` the name `new`."""

    new: Name
    old: Name
    place: Place


@dataclass
class Read:
    names: list[Name]
    place: Place


@dataclass
class Write:
    """The results of a `vf` operation go into the registers that `names` already have."""

    names: list[Name]
    place: Place
    #: The operand, if the operation only copies it.
    copied: Name | None


@dataclass
class Bind:
    """The names in `dropped` lose their registers. At the same time, the `aliases` take effect."""

    dropped: list[Name]
    aliases: list[Alias]


@dataclass
class Declare:
    """A name that is not bound yet gets `register`, which is the same in each iteration of a loop."""

    name: Name
    register: Name
    #: Set if the register is one that the other arm of a branch gave to the name.
    alias: Alias | None


@dataclass
class Branch:
    arms: list[list[Step]]
    #: The aliases that leave a name with one binding after one arm and another after the other.
    choices: list[Alias]


@dataclass(eq=False)
class Loop:
    body: list[Step]
    may_skip: bool
    may_repeat: bool
    #: Whether the loop can end without a `break`.
    may_end: bool


@dataclass
class Call:
    body: list[Step]


@dataclass
class Jump:
    kind: type[ast.stmt]


Step = Read | Write | Bind | Declare | Branch | Loop | Call | Jump

#: The registers in a value that come from names, each with its name.
_Held = list[tuple[Any, Name]]


@dataclass(eq=False)
class _Binding:
    """What the device's parser has for a name. A `vf` result keeps the binding, and other assignments make one."""

    register: Name
    alias: Alias | None = None


def _registers_in(value: Any) -> list[tuple[int, Any]]:
    return [(item, leaf) for item, leaf in enumerate(leaves_of(value)) if is_kind(leaf, "register", "mask")]


def _name_of(register: Any, held: _Held) -> Name | None:
    return next((name for value, name in held if value is register), None)


def _keeps_old_lanes(frame: Frame, call: ast.Call) -> bool:
    """Whether the result of a `vf` operation depends on what its target held."""
    operation, operands = frame.values[call.func], [frame.values.get(each) for each in arguments_of(call)]
    if operation.__name__ == "move":
        return is_kind(frame.values[call], "register") and any(is_kind(each, "mask") for each in operands)
    reads_target = any(each.implicit == "target" for each in operation.record.parameters)
    return reads_target or any(each is ENUMS["MergeMode"].MERGING for each in operands)


class Steps:
    """The steps of one outermost call. Code that a compile-time condition rules out was not walked, and has none."""

    def __init__(self, frame: Frame) -> None:
        #: The names that take part in an alias. No other name can share a register.
        self.shared: set[Name] = set()
        #: The conditional expressions that choose a register while running.
        self.conditionals: list[Place] = []
        #: The bindings on the current path, and the last ones in source order. These differ in an `else` arm.
        self._bound: dict[Name, _Binding] = {}
        self._latest: dict[Name, _Binding] = {}
        self._registers = 0
        self._steps: list[Step] = []
        self.body = self._block(frame, frame.source.node.body)

    def _block(self, frame: Frame, statements: Sequence[ast.stmt]) -> list[Step]:
        outer, self._steps = self._steps, []
        for statement in statements:
            if statement in frame.values:
                self._statement(frame, statement)
        block, self._steps = self._steps, outer
        return block

    def _statement(self, frame: Frame, node: ast.stmt) -> None:
        if isinstance(node, ast.Assign):
            self._assignment(frame, node, node.targets, node.value)
        elif isinstance(node, ast.AnnAssign) and node.value:
            self._assignment(frame, node, [node.target], node.value)
        elif isinstance(node, ast.If):
            self._branch(frame, node)
        elif isinstance(node, (ast.For, ast.While)):
            self._loop(frame, node)
        elif isinstance(node, ast.With):
            self._steps += self._block(frame, node.body)
        else:
            self._read(frame, node, self._held_by(frame, ast.iter_child_nodes(node)))
            if isinstance(node, (ast.Break, ast.Continue, ast.Return)):
                self._steps.append(Jump(type(node)))

    def _branch(self, frame: Frame, node: ast.If) -> None:
        test = unwrap_constant(frame.values[node.test])
        if is_static(test):
            self._steps += self._block(frame, node.body if test else node.orelse)
            return
        before, arms, ends = self._bound, [], []
        for statements in (node.body, node.orelse):
            self._bound = dict(before)
            arms.append(self._block(frame, statements))
            if all(frame.values.get(each) for each in statements):
                ends.append(self._bound)
        self._bound = {name: binding for end in ends for name, binding in end.items()}
        choices = [
            binding.alias
            for end in ends
            for name, binding in end.items()
            if binding.alias and binding is not before.get(name)
            if any(other.get(name, binding) is not binding for other in ends)
        ]
        self._steps.append(Branch(arms, choices))

    def _loop(self, frame: Frame, node: ast.For | ast.While) -> None:
        if isinstance(node, ast.For):
            bounds = [unwrap_constant(each) for each in frame.values[node.iter].bounds]
            is_known = all(isinstance(each, int) for each in bounds)
            count, is_endless = len(range(*bounds)[:2]) if is_known else None, False
        else:
            test = unwrap_constant(frame.values[node.test])
            count = (2 if test else 0) if is_static(test) else None
            is_endless = bool(count)
        before = dict(self._bound)
        body = self._block(frame, node.body)
        self._bound = before | self._bound
        if count != 0:
            self._steps.append(Loop(body, may_skip=count is None, may_repeat=count != 1, may_end=not is_endless))

    def _assignment(self, frame: Frame, node: ast.stmt, targets: list[ast.expr], source: ast.expr) -> None:
        value, place = frame.values[source], Place(frame, node)
        operation = frame.values.get(getattr(source, "func", source))
        is_written = isinstance(operation, RegisterOperation) and operation.__name__ not in MASK_MAKERS
        if is_written and isinstance(source, ast.Call) and _registers_in(value):
            held = self._write(place, source, targets[0])
            targets = targets[1:] if held else targets
        else:
            held = self._held(frame, source)
        if targets:
            self._bind(frame, [each for target in targets for each in _unpacked(target, value)], held, place)

    def _write(self, place: Place, call: ast.Call, target: ast.expr) -> _Held:
        frame = place.frame
        operands = self._held_by(frame, arguments_of(call))
        self._read(frame, call, operands)
        results = [(value, Name(frame, text)) for text, value in _unpacked(target, frame.values[call])]
        if not all(is_kind(value, "register", "mask") for value, _ in results):
            return []
        if _keeps_old_lanes(frame, call):
            self._read(frame, call, results)
        for _, name in results:
            if name not in self._bound:
                self._bound[name] = binding = self._latest.setdefault(name, self._new_binding(frame))
                self._steps.append(Declare(name, binding.register, binding.alias))
        is_move = frame.values[call.func].__name__ == "move"
        is_copy = is_move and bool(operands) and (len(operands) == 1 or _keeps_old_lanes(frame, call))
        self._steps.append(Write([name for _, name in results], place, operands[0][1] if is_copy else None))
        return results

    def _new_binding(self, frame: Frame) -> _Binding:
        # A register stands among the names as one that no line can read.
        self._registers += 1
        return _Binding(Name(frame, "", self._registers))

    def _bind(self, frame: Frame, values: Iterable[tuple[str, Any]], held: _Held, place: Place) -> None:
        bindings, aliases, dropped = {}, [], []
        for text, value in values:
            dropped += [name for name in self._latest if name.text == text and name.frame is frame]
            for item, register in _registers_in(value):
                new, old = Name(frame, text, item), _name_of(register, held)
                bindings[new] = binding = self._new_binding(frame)
                if old:
                    binding.register = self._latest.get(old, binding).register
                    binding.alias = Alias(new, old, place)
                    aliases.append(binding.alias)
                    self.shared.update((new, old))
        self._bound.update(bindings)
        self._latest.update(bindings)
        if dropped or bindings:
            self._steps.append(Bind([*dropped, *bindings], aliases))

    def _read(self, frame: Frame, node: ast.AST, held: _Held) -> None:
        if held:
            self._steps.append(Read([name for _, name in held], Place(frame, node)))

    def _held_by(self, frame: Frame, nodes: Iterable[ast.AST]) -> _Held:
        return [each for node in nodes for each in self._held(frame, node)]

    def _held(self, frame: Frame, node: ast.AST) -> _Held:
        """Adds the steps of an expression. A register that it only passes on, as a tuple does, is not read."""
        if isinstance(node, (ast.Starred, ast.keyword)):
            return self._held(frame, node.value)
        if node not in frame.values:
            return []
        registers = _registers_in(frame.values[node])
        if isinstance(node, ast.Name):
            return [(register, Name(frame, node.id, item)) for item, register in registers]
        parts = self._held_by(frame, arguments_of(node) if isinstance(node, ast.Call) else ast.iter_child_nodes(node))
        if callee := frame.callees.get(node):
            self._bind(callee, callee.arguments.items(), parts, Place(frame, node))
            self._steps.append(Call(self._block(callee, callee.source.node.body)))
            self._steps.append(Bind([name for name in self._latest if name.frame is callee], []))
            return []
        held = [(register, name) for _, register in registers if (name := _name_of(register, parts))]
        is_operation = isinstance(node, ast.Call) and isinstance(frame.values[node.func], RegisterOperation)
        if is_operation or len(held) < len(registers):
            self._read(frame, node, parts)
            if isinstance(node, ast.IfExp) and parts and not is_static(unwrap_constant(frame.values[node.test])):
                self.conditionals.append(Place(frame, node))
        return held


def _unpacked(target: ast.expr, value: Any) -> list[tuple[str, Any]]:
    """Each name in an assignment's target, with its part of the value."""
    if isinstance(target, ast.Name):
        return [(target.id, value)]
    items = value.parts() if isinstance(value, Compound) else value
    if not isinstance(target, (ast.Tuple, ast.List)) or not isinstance(items, (tuple, list)):
        return []
    return [each for part, item in zip(target.elts, items, strict=False) for each in _unpacked(part, item)]
