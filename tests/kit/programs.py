"""Random scalar programs that run both as Python and as kernels."""

import random
import types

LOG = 64
SCALARS = ["a", "b", "c", "d"]
# These start unassigned, so that some paths leave them so.
LATE = ["p", "q"]

PRELUDE = f"""
import pypto_pro.language as pl

def log(out, state, value):
    out[state.count % {LOG}] = (out[state.count % {LOG}] * 31 + value) % 1000003
    state.count += 1
"""


class Writer:
    """Writes one function. A late name is read only after some line has assigned it."""

    def __init__(self, rng, helpers, returns):
        self.rng, self.helpers, self.returns = rng, helpers, returns
        self.names = list(SCALARS)
        self.lines = []
        self.fuels = 0

    def value(self, depth=2):
        pick, value = self.rng.choice, lambda: self.value(depth - 1)
        if depth == 0 or self.rng.random() < 0.3:
            return pick([pick(self.names)] * 5 + [str(self.rng.randint(-3, 9))] * 2 + ["pair[0]", "box.x"])
        forms = [
            lambda: f"({value()} {pick('+-^&|')} {value()})",
            lambda: f"({value()} * {value()} % 101)",
            lambda: f"({value()} {pick(['//', '%'])} {pick([-3, 2, 5])})",
            lambda: f"({value()} if {self.condition(depth - 1)} else {value()})",
            lambda: f"{pick(['min', 'max'])}({value()}, {value()})",
            lambda: f"({value()}, {value()}, 7)[{value()} % 3]",
            lambda: f"pair[{value()} % 2]",
            lambda: f"slots[{value()} % 3].items[{value()} % 2]",
        ]
        if self.helpers:
            forms.append(lambda: f"{pick(self.helpers)}(out, state, slots, {value()}, {value()})")
        return pick(forms)()

    def condition(self, depth=1):
        pick = self.rng.choice
        if depth > 0 and self.rng.random() < 0.3:
            return f"({self.condition(depth - 1)} {pick(['and', 'or', 'and not'])} {self.condition(depth - 1)})"
        value = self.value(depth)
        other = self.value(0)
        return pick([f"{value} {pick(['<', '>=', '!='])} {other}", f"{value} % 2", f"0 < {value} <= {other}"])

    def simple_statement(self):
        pick, value = self.rng.choice, self.value
        kind = self.rng.randrange(14)
        if kind < 6:
            right, name = value(pick([0, 0, 2])), pick(SCALARS + LATE * 2)
            self.names += [name] * (name not in self.names)
            return f"{name} = {right} % 1009" if "(" in right else f"{name} = {right}"
        targets = self.rng.sample(self.names, 3)
        return [
            lambda: f"{', '.join(targets)} = {', '.join(targets[1:] + targets[:1])}",
            lambda: f"{pick(self.names)} += {value(1)} % 7",
            lambda: pick([f"pair = (pair[1], {value(0)})", f"{targets[0]}, {targets[1]} = pair"]),
            lambda: f"slots[{value(1)} % 3].items[{value(0)} % 2] = {value(1)} % 1009",
            lambda: pick([f"box = pl.struct('Box', x={value(0)})", f"box.x = {value(1)} % 1009"]),
            *[lambda: f"log(out, state, {value()})"] * 3,
        ][kind - 6]()

    def block(self, indent, in_loop):
        def write(line, extra=0):
            self.lines.append("    " * (indent + extra) + line)

        for _ in range(self.rng.randint(1, 3) if indent > 1 else 5):
            kind = self.rng.randrange(10) if indent < 4 else 9
            if kind < 2:
                write(f"if {self.condition()}:")
                self.block(indent + 1, in_loop)
                if self.rng.random() < 0.5:
                    write("else:")
                    self.block(indent + 1, in_loop)
            elif kind < 4:
                name = self.rng.choice(["i", "j", *SCALARS[:1]])
                bounds = self.rng.choice([f"{self.value(0)} % 4", "3", f"4, {self.value(0)} % 4, -2"])
                write(f"for {name} in pl.range({bounds}):")
                self.names += [name] * (name not in self.names)
                self.block(indent + 1, True)
            elif kind == 4:
                self.fuels += 1
                fuel = f"fuel{self.fuels}"
                write(f"{fuel} = 4")
                write(f"while {self.rng.choice(['True', self.condition()])}:")
                write(f"{fuel} -= 1", 1)
                write(f"if {fuel} == 0: break", 1)
                self.block(indent + 1, True)
            else:
                write(self.simple_statement())
        if indent > 1 and self.rng.random() < 0.25:
            leave = f"return {self.value(1)} % 1009" if self.returns else "return"
            write(f"if {self.condition()}: {self.rng.choice(['break', 'continue'] * 2 * in_loop + [leave])}")

    def body(self):
        self.lines += ["    c, d, pair = 1, a - b, (a, 2)", "    box = pl.struct('Box', x=b)"]
        self.block(1, False)
        logged = [name for name in self.names if name in SCALARS or self.rng.random() < 0.6]
        self.lines += [f"    log(out, state, {name})" for name in (*logged, "pair[1]", "box.x")]
        return "\n".join(self.lines)


class LateWriter(Writer):
    """Does little but assign and read one late name, on paths that differ from one iteration to the next."""

    def value(self, depth=2):
        return self.rng.choice(["(state.count + a)", "(state.count * b)", "(a + b)"])

    def simple_statement(self):
        if "p" in self.names and self.rng.random() < 0.5:
            return self.rng.choice(["log(out, state, p)"] * 3 + ["c = p", "c, p = p, c"])
        self.names.append("p")
        return self.rng.choice([f"p = {self.rng.randrange(100)}"] * 2 + ["p = state.count"])

    def body(self):
        self.lines += ["    c = 0", "    for _ in pl.range(4):"]
        self.block(2, True)
        return "\n".join([*self.lines, "        state.count += 1", "    log(out, state, c)"])


def program(seed):
    rng = random.Random(seed)
    helpers = [f"helper_{seed}"] * (seed % 8 == 0)
    text = "".join(
        f"def {name}(out, state, slots, a, b):\n{Writer(rng, [], True).body()}\n    return c\n" for name in helpers
    )
    return text + (
        f"def program_{seed}(out: pl.Tensor[[{LOG}], pl.DT_INT64], a: pl.DT_INT64, b: pl.DT_INT64):\n"
        "    state = pl.struct('State', count=0)\n"
        "    slots = pl.struct_array(3, 'Slot', items=[1, 2])\n"
        f"{(Writer if seed % 4 == 0 else LateWriter)(rng, helpers, False).body()}\n"
    )


PYTHON = types.SimpleNamespace(
    range=range,
    struct=lambda name, **fields: types.SimpleNamespace(**fields),
    struct_array=lambda size, name, items: [types.SimpleNamespace(items=list(items)) for _ in range(size)],
)


def run_as_python(module, function, *args):
    """None if it reads a name that it has not assigned, which leaves a kernel's result open."""
    language, module.pl = module.pl, PYTHON
    out = [0] * LOG
    try:
        function(out, *args)
    except UnboundLocalError:
        return None
    finally:
        module.pl = language
    return out
