"""Draws calls from the operation records, so that a new operation is fuzzed as soon as it has one."""

from __future__ import annotations

import random
import re
from collections.abc import Sequence
from typing import TypeVar

from tilepipe import _core

ENUMS = _core.enums()
RECORDS = {record.name: record for record in _core.records()}
#: Records with these prefixes are reached through syntax, such as `a + b` or `tile[i, j]`.
_SYNTAX = ("ir.", "scalar.", "tile.", "tensor.", "group.", "pointer.", "address.")
CALLABLE = [name for name in RECORDS if not name.startswith(_SYNTAX)]

EXTREMES = (0, -1, 255, 4096, 65535, 2**31 - 1, 2**31, -(2**31), 2**32, 2**40, 2**46, 2**62, 2**63 - 1, -(2**63))
FLOATS = ("0.0", "-0.0", "1.5", "-3.0", "1e30", "1e-45", "1e308", "float('inf')", "float('nan')", "f", "f")
USUAL_DTYPES = ("FP32", "FP32", "FP16", "FP16", "INT32", "UINT32", "BF16", "INT16", "UINT16", "INT8", "UINT8", "INT64")
JUNK = (
    "None",
    "'text'",
    "()",
    "[[]]",
    "x",
    "t",
    "f",
    "1.5",
    "True",
    "pl",
    "...",
    "[a, None]",
    "2**64",
    "pl.DT_FP4",
    "b''",
)

_Item = TypeVar("_Item")

# What records do not say: the operands whose shape or dtype differs from the others'. Without an entry an operation
# is still drawn, but refused more often.
_SHAPES = (
    (r"(row_(arg)?(max|min)|row_sum|row_prod|sum|prod|argm..):out|(row_)?expand_\w+:scalar|row_expand:src", "column"),
    (r"(de)?quant:(scale|offset)|histogram:idx", "column"),
    (r"col_(arg)?(max|min):out|col_(sum|prod):out|col_expand_\w+:scalar|col_expand:src|.*:bias(_tile)?", "row"),
    (r"(store|store_tile|move|insert):scale|mrgsort2?:.*|fill_index:out", "row"),
    (r"transpose:out", "transposed"),
    (r"sort32:dst", "wide"),
    (r"histogram:dst", "bins"),
    (r".*:(l1a_scale|scale_a)", "left scale"),
    (r".*:(l1b_scale|scale_b)", "right scale"),
    (r".*:(lhs_tile|l1a|l0a)", "left"),
    (r".*:(rhs_tile|l1b|l0b)", "right"),
)
_DTYPES = (
    (r".*argm..:out|gather:indices.*|scatter:idx|sort32:idx|gatherb:offsets", ("INT32", "UINT32", "UINT32")),
    (r"store(_tile)?:dst_tensor", ("FP32", "FP16", "FP32", "INT32", "INT8", "BF16")),
    (r"(eq|ne|lt|le|gt|ge):out|select:mask|quant:out", ("UINT8", "UINT8", "INT8")),
    (r"cast:out", USUAL_DTYPES + ("FP32", "FP16") * 3),
    (r".*_cast:out", ("FP16", "FP32")),
    (r".*:(l1._scale|scale_.)", ("FP8E8M0",)),
    (r".*_mx.*:(.hs_tile|l[01][ab])", ("FP8E4M3FN", "FP8E5M2")),
    (r"(store|store_tile|move|insert):scale", ("INT64", "UINT64")),
)
_ROUTES = (
    ("Vec", "Vec"), ("Vec", "Mat"), ("Mat", "Left"), ("Mat", "Right"), ("Acc", "Vec"), ("Acc", "Mat"),
    ("Mat", "Bias"), ("Mat", "Scaling"), ("Mat", "ScaleLeft"), ("Mat", "ScaleRight"),
)  # fmt: skip
#: How often these optional parameters are given.
_KEENNESS = {"dtype": 0.8, "depth": 0.9, "preg": 0.6, "tmp_or_cdst": 0.5}
_USUAL_MEMBERS = {"MergeMode": ["ZEROING"], "PipeType": ["MTE2", "MTE3", "V"], "CastLayout": ["ZERO", "ONE"]}
#: Integers that are valid only if they are known at compile time, with their usual values.
_CONSTANTS = {
    "dim": (0, 0, 0, 1), "event_id": (0, 1), "pattern_mode": (1, 2, 3, 7), "block_len": (64,), "cmp_mode": (0, 4),
    "start_bit": (6, 48, 60), "end_bit": (10, 48, 60), "width": (8, 32), "splitn": (16, 32), "splitk": (16, 32),
    "mode": (0,), "max_mutex_id": (2,), "id": (0, 7), "n": (1, 16), "addr": (0, 512), "addrs": (0,), "depth": (2,),
}  # fmt: skip


def bits_of(dtype: str) -> int:
    return _core.dtype_bits(ENUMS["DataType"].index(dtype))


def _names(text: str) -> list[str]:
    """Of a list in prose, such as "a tile, a tensor or an integer"."""
    return [re.sub("^an? ", "", name) for name in re.split(", | or ", text) if name]


def _hint(hints: Sequence[tuple[str, _Item]], operation: str, parameter: str) -> _Item | None:
    return next((hint for pattern, hint in hints if re.fullmatch(pattern, f"{operation}:{parameter}")), None)


class Dice(random.Random):
    #: Whether to make choices that the compiler is likely to refuse.
    is_bold = True

    def dares(self, probability: float) -> bool:
        return self.is_bold and self.chance(probability)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *items: _Item) -> _Item:
        return self.choice(items)

    def dtype(self) -> str:
        return self.choice(ENUMS["DataType"] if self.dares(0.3) else USUAL_DTYPES)

    def member(self, enum: str) -> str:
        name = self.choice(ENUMS[enum])
        return {"DataType": f"pl.DT_{name}", "Layout": f"pl.{name}"}.get(enum, f"pl.{enum}.{name}")

    def integer(self) -> str:
        """`a`, `b` and `c` are the kernel's parameters, which a launch makes small or extreme."""
        if self.dares(0.12):
            return str(self.choice(EXTREMES))
        return self.pick("a", "b", "c", "a", "b", "0", "0", "1", "8", "32", "a * 32", "b * 16", "a - b")


class Calls:
    """Calls that agree on a dtype and a shape, and the declarations of their operands."""

    def __init__(self, dice: Dice) -> None:
        self.dice = dice
        self.declarations: list[str] = []
        self.dtype = dice.dtype()
        self.rows, self.cols, self.depth = dice.pick(16, 32, 32, 64), dice.pick(32, 64, 64), dice.pick(64, 64, 128)
        self.is_cube = False
        self._valid = (dice.pick("a", "a", "c", "1"), dice.pick("b", "b", "17")) if dice.chance(0.4) else None
        self._tiles = 0
        self._route = _ROUTES[0]
        #: Of the call's tensor.
        self._rank = 2
        self._last_dtype: dict[str, str] = {}

    def declare(self, expression: str) -> str:
        name = f"v{len(self.declarations)}"
        if self.dice.chance(0.02):
            self.declarations += ["if c != 1:", f"    {name} = {expression}"]
        elif self.dice.chance(0.02):
            self.declarations.append(f"{name} = ({expression}, {expression})[c]")
        else:
            self.declarations.append(f"{name} = {expression}")
        return name

    def tile(self, space: str = "Vec", dtype: str = "", form: str = "", as_group: bool = False) -> str:
        dice, rows, cols, depth = self.dice, self.rows, self.cols, self.depth
        dtype = dtype or self.dtype
        if dice.dares(0.08):
            form = dice.pick("row", "column", "transposed", "wide", "odd", "odd")
        shape = {
            "column": [rows, 1], "row": [1, cols * dice.pick(1, 1, 8)], "transposed": [cols, rows], "bins": [rows, 256],
            "wide": [rows, cols * dice.pick(2, 4)], "left": [rows, depth], "right": [depth, cols],
            "left scale": [rows, depth // 32], "right scale": [depth // 32, cols],
            "odd": [dice.pick(1, 3, 16, 48, 255), dice.pick(1, 8, 24, 96, 256)],
        }.get(form, [rows, cols])  # fmt: skip
        options = f"{shape}, pl.DT_{dtype}, pl.MemorySpace.{space}"
        if dice.dares(0.1) or (space == "Mat" and not form and dice.chance(0.25)):
            options += f", layout={dice.pick('pl.NZ', 'pl.ZN', 'pl.ZN', dice.member('Layout'))}"
        elif space == "Mat" and (layout := {"left scale": "ZZ", "right scale": "NN", "row": "ND"}.get(form)):
            options += f", layout=pl.{layout}"
        elif form == "fractal":
            options += ", layout=pl.NZ"
        elif form == "column":
            options += ", layout=pl.DN"
        if dice.chance(0.3):
            options += f", compact={dice.pick(0, 1, 1, 2)}, pad={dice.member('TilePad')}"
        address = self._address(space, shape[0] * shape[1] * bits_of(dtype) // 8)
        self._tiles += 1
        if as_group or dice.chance(0.25):
            ids = [2 * self._tiles % 32, (2 * self._tiles + 1) % 32]
            name = self.declare(
                f"pl.make_tile_group(type=pl.TileType({options}), addrs={[address, 0]}, mutex_ids={ids})"
            )
            if as_group:
                return name
            name = self.declare(name + dice.pick(".next()", ".next()", ".current()", ".previous()", "[a % 2]", "[c]"))
        else:
            name = self.declare(f"pl.make_tile(pl.TileType({options}), addr={address})")
        return self._view(name, space, form)

    def _address(self, space: str, size: int) -> int:
        """Some tiles end where their memory does, as a stray access leaves the simulator's buffer there."""
        end = {"Vec": 248, "Mat": 512, "Left": 64, "Right": 64, "Acc": 256}.get(space, 0) * 1024
        if end > size and self.dice.chance(0.2):
            return (end - size) // 1024 * 1024
        return self._tiles % 4 * 16384 if space in ("Vec", "Mat") and self.dice.chance(0.9) else 0

    def _view(self, name: str, space: str, form: str) -> str:
        dice = self.dice
        if self._valid and dice.chance(0.9):
            rows, cols = self._valid if dice.chance(0.85) else (dice.pick("a", "b", "c"), dice.pick("a", "b * 2", "c"))
            rows, cols = ("1" if form == "row" else rows), ("1" if form == "column" else cols)
            self.declarations.append(f"pl.set_validshape({name}, [{rows}, {cols}])")
        if space in ("Vec", "Mat", "Acc") and dice.chance(0.07):
            bounds = ("", "", "", "a", "b", "16", "c * 16")
            return self.declare(f"{name}[{dice.choice(bounds)}:{dice.choice(bounds)}, {dice.choice(bounds)}:]")
        if space == "Vec" and dice.chance(0.03):
            return self.declare(f"{name} + {dice.pick('a', 'a * 32', 'b * 4096')}")
        if dice.dares(0.12):
            change = dice.pick(f"dtype=pl.DT_{dice.dtype()}, shape=[16, 32]", f"layout={dice.member('Layout')}")
            return self.declare(f"pl.reinterpret({name}, {change})")
        return name

    def pointer(self, dtype: str = "") -> str:
        pointer = f"pl.make_ptr({self.dice.pick('x', 'y', 'y', 't')}, dtype=pl.DT_{dtype or self.dtype})"
        return f"({pointer} + {self.dice.integer()})" if self.dice.chance(0.25) else pointer

    def tensor(self, dtype: str = "") -> str:
        dice = self.dice
        if dice.dares(0.4):
            return "t"
        if dice.chance(0.15):
            self._rank = dice.pick(1, 3, 3, 4, 8)
            strides = f", {self.extents(self._rank)}" * dice.chance(0.3)
            return self.declare(f"pl.make_tensor({self.pointer(dtype)}, {self.extents(self._rank)}{strides})")
        shape = "[128, 128]" if dice.chance(0.5) else self.extents(2)
        stride = (
            f", [{dice.pick('a', 'b', 'b * 128', '0')}, {dice.pick('1', '1', 'a', '0')}]" if dice.chance(0.3) else ""
        )
        name = self.declare(f"pl.make_tensor({self.pointer(dtype)}, {shape}{stride})")
        if dice.chance(0.1):
            self.declarations.append(f"pl.set_stride({name}, {self.extents(2)})")
        if dice.chance(0.1):
            return self.declare(f"pl.tensor_view({name}, {self.integers(2)}, {self.extents(2)})")
        return name

    def integers(self, count: int) -> str:
        return f"[{', '.join(self.dice.integer() for _ in range(count))}]"

    def extents(self, count: int) -> str:
        return f"[{', '.join(self.dice.pick('a', 'b', 'a * 32', 'b * 64', '64') for _ in range(count))}]"

    def call(self, operation: str) -> str:
        dice, record = self.dice, RECORDS[operation]
        self._route = dice.choice(_ROUTES if operation == "move" else (_ROUTES[0], _ROUTES[1], _ROUTES[5]))
        self._last_dtype = {}
        self.is_cube |= record.cores == "cube"
        keenness = dice.pick(0.2, 0.6) if dice.is_bold else dice.pick(0.0, 0.0, 0.3)
        arguments, by_name = [], False
        for parameter in record.parameters:
            if parameter.is_variadic:
                arguments += [self.argument(operation, parameter) for _ in range(self.variadic_count(operation))]
                by_name = True
            elif parameter.is_optional and not dice.chance(_KEENNESS.get(parameter.name, keenness)):
                by_name = True
            else:
                value = dice.choice(JUNK) if dice.dares(0.02) else self.argument(operation, parameter)
                arguments.append(f"{parameter.name}={value}" if by_name or parameter.is_keyword_only else value)
        return f"{'' if operation.startswith('vf.') else 'pl.'}{operation}({', '.join(arguments)})"

    def variadic_count(self, operation: str) -> int:
        return self.dice.pick(0, 1, 1, 1, 2)

    def argument(self, operation: str, parameter: _core.Parameter) -> str:
        if parameter.enum == "DataType" and operation in ("vf.astype", "vf.pack", "vf.unpack", "simt.cast"):
            return f"pl.DT_{self.dice.pick('FP32', 'FP16', self.dice.dtype(), self.dice.dtype())}"
        if parameter.enum == "DataType":
            drawn = f"pl.DT_{self.dice.dtype()}"
            return f"pl.DT_{self._last_dtype.get('out', self.dtype)}" if self.dice.chance(0.6) else drawn
        if parameter.enum in _USUAL_MEMBERS and not self.dice.dares(0.5):
            return f"pl.{parameter.enum}.{self.dice.choice(_USUAL_MEMBERS[parameter.enum])}"
        if parameter.enum:
            return self.dice.member(parameter.enum)
        return self.value(self.dice.choice(_names(parameter.accepts)), operation, parameter)

    def dtype_for(self, operation: str, parameter: _core.Parameter) -> str:
        """The dtype of the other operands, if the parameter takes it."""
        dice, allowed = self.dice, _names(parameter.dtypes)
        if hinted := _hint(_DTYPES, operation, parameter.name):
            dtype = self._last_dtype.setdefault(str(hinted), dice.choice(hinted))
            if parameter.name == "dst_tensor":
                self.dtype = dtype
        elif allowed and self.dtype not in allowed:
            dtype = dice.choice(allowed)
            if not self._last_dtype:
                self.dtype = dtype
        else:
            dtype = dice.dtype() if dice.dares(0.1) else self.dtype
        self._last_dtype[parameter.name] = dtype
        return dtype

    def _tile_for(self, operation: str, parameter: _core.Parameter, as_group: bool) -> str:
        dice = self.dice
        space = dice.choice(_names(parameter.spaces) or ["Vec"])
        form = _hint(_SHAPES, operation, parameter.name) or ""
        dtype = self.dtype_for(operation, parameter)
        if operation in ("move", "insert") and parameter.name != "scale":
            space = self._route[parameter.name == "dst_tile"]
            self.is_cube = self._route[0] != "Vec"
            form, dtype = {
                "Bias": ("row", "FP32"), "Scaling": ("row", "INT64"),
                "ScaleLeft": ("left scale", "FP8E8M0"), "ScaleRight": ("right scale", "FP8E8M0"),
            }.get(self._route[1], (form, dtype))  # fmt: skip
            if self._route == ("Vec", "Mat") and dice.chance(0.8):
                form = "fractal"
        elif operation == "fillpad":
            space = self._route[1]
            self.is_cube = space == "Mat"
        else:
            self.is_cube |= space != "Vec"
        if space in ("Acc", "Bias") and dice.chance(0.95):
            self.dtype = self.dtype if self.dtype in ("INT8", "FP16", "BF16", "FP32") else "FP16"
            dtype = "INT32" if self.dtype == "INT8" and "mx" not in operation else "FP32"
        return self.tile(space, dtype, form, as_group)

    def value(self, kind: str, operation: str, parameter: _core.Parameter) -> str:
        dice, name = self.dice, parameter.name
        match kind:
            case "tile" | "tile group":
                return self._tile_for(operation, parameter, kind == "tile group")
            case "tensor":
                return self.tensor(self.dtype_for(operation, parameter))
            case "pointer":
                return self.pointer()
            case "integer" if name in _CONSTANTS and dice.chance(0.9):
                return str(dice.choice(_CONSTANTS[name]))
            case "float" if self.dtype.startswith(("FP", "BF")) or dice.chance(0.1):
                return dice.choice(FLOATS)
            case "bool" if parameter.accepts.startswith("a bool"):
                return dice.pick("True", "False")
            case "integer" | "float" | "bool":
                return dice.integer()
            case "list of integers" if name == "order":
                return dice.pick("[0, 1]", "[1, 0]", "[1, 0]", *["[0, 2]", "[0, 1, 2]", "[2, 1, 0]"] * (self._rank > 2))
            case "list of integers" | "list":
                return self.integers(dice.pick(0, 1, 3, 9) if dice.dares(0.15) else self._rank)
            case "string":
                return repr(dice.pick("%d", "%d", "%5x", "%f", "%p", "%d %u", "auto", "%s%n", "%*d", "%", "数\0%d"))
            case "TileType":
                return f"pl.TileType([{self.rows}, {self.cols}], pl.DT_{self.dtype})"
        return dice.pick(dice.integer(), dice.choice(JUNK))


class RegisterCalls(Calls):
    """In a vector function that has the tiles `p` and `q`, the registers `r` and `s`, and the mask `m`."""

    def variadic_count(self, operation: str) -> int:
        return 1

    def value(self, kind: str, operation: str, parameter: _core.Parameter) -> str:
        dice = self.dice
        if "histogram" in operation:
            self.dtype = "UINT8"
            if parameter.name == "dst":
                return "vf.bit_cast(s, dtype=pl.DT_UINT16)"
        if "a register" in parameter.accepts and dice.chance(0.7):
            kind = "register"
        if "unalign" in parameter.accepts:
            kind = "unalign register" if parameter.name == "align_reg" else "UB tile"
        match kind:
            case "register" if parameter.name in ("index", "shift") or dice.dares(0.05):
                return f"vf.bit_cast(s, dtype=pl.DT_{dice.pick('INT', 'UINT', 'UINT')}{max(8, bits_of(self.dtype))})"
            case "register":
                self.dtype_for(operation, parameter)
                return dice.pick("r", "s")
            case "mask register" | "anything":
                return "m"
            case "UB tile":
                return dice.pick(
                    "p",
                    "q",
                    "q",
                    f"q + ({dice.integer()})",
                    f"p + 64 - ({dice.integer()})" if dice.is_bold else "p",
                    "p[a:, b:]",
                    "p + q.shape[1]",
                )
            case "unalign register":
                return "storing" if "store" in operation else "loading"
            case "address register":
                return f"vf.create_addr_reg({dice.integer()}, dtype=pl.DT_{self.dtype})"
        return super().value(kind, operation, parameter)


class ThreadCalls(Calls):
    """In a SIMT function that has the tile `p`, the tensor `g`, the thread's number `i` and an element `e`."""

    def variadic_count(self, operation: str) -> int:
        return 2 if operation.endswith("cas") else 1

    def element(self) -> str:
        dice = self.dice
        return f"{dice.pick('p', 'g')}[{dice.pick('0', 'i // 32', 'a')}, {dice.pick('i % 32', 'i % 32', 'i * b', 'c')}]"

    def value(self, kind: str, operation: str, parameter: _core.Parameter) -> str:
        if parameter.name == "target":
            return self.element()
        if parameter.accepts == "an integer":
            return super().value(kind, operation, parameter)
        self.dtype_for(operation, parameter)
        return self.dice.pick("e", "e", self.element(), f"pl.simt.cast({self.dice.pick('i', 'a')}, pl.DT_{self.dtype})")
