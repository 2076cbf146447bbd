"""The oracle's rules for vector functions, SIMT threads, atomics and unit flags, on accounts written by hand."""

import pytest

from tools.races.oracle import (
    CUBE,
    VECTORS,
    DependsOnSchedule,
    Instruction,
    RegisterStep,
    ThreadStep,
    Touch,
    byte_set,
    judge,
)

CLEAN, RACE, DEADLOCK = "clean", "race", "deadlock"


def outcome(*blocks, core=VECTORS[0]):
    verdict = judge({(block, core): instructions for block, instructions in enumerate(blocks)})
    return DEADLOCK if verdict.deadlocks else RACE if verdict.races else CLEAN


def flag(source, target):
    return Instruction("set_flag", source, detail=target), Instruction("wait_flag", target, detail=source)


def load(register, offset=0, line=0):
    return RegisterStep(line, register, touch=Touch("UB", byte_set(offset, 32), "read"))


def store(register, offset=0, mask="full", line=0):
    return RegisterStep(line, sources=(register, mask), touch=Touch("UB", byte_set(offset, 32), "write"))


def compute(target, *sources):
    return RegisterStep(0, target, sources)


def mem_bar(mode):
    return RegisterStep(0, barrier=mode)


def call(*steps):
    numbered = [step._replace(line=step.line or number) for number, step in enumerate(steps, 1)]
    return Instruction("work", "V", steps=numbered)


@pytest.mark.parametrize("mode", ["VST_VLD", "VLD_VST", "VST_VST", "VV_ALL"])
@pytest.mark.parametrize(
    ("first", "second", "needed"), [(store, load, "VST_VLD"), (load, store, "VLD_VST"), (store, store, "VST_VST")]
)
def test_a_barrier_orders_only_its_direction(first, second, needed, mode):
    assert outcome([call(first("a"), mem_bar(mode), second("b"))]) == (CLEAN if mode in (needed, "VV_ALL") else RACE)


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([load("a"), load("b")], CLEAN),
        ([store("a"), load("b", 31)], RACE),
        ([store("a"), load("b", 32)], CLEAN),
        ([store("a"), load("a")], CLEAN),
        ([store("a", line=9), store("b", line=9)], CLEAN),
        ([mem_bar("VV_ALL"), store("a"), load("b"), mem_bar("VV_ALL")], RACE),
        ([load("a"), compute("b", "a"), store("b")], CLEAN),
        ([load("a"), compute("m", "a"), store("b", mask="m")], CLEAN),
        ([load("a"), compute("b", "a"), compute("b"), store("b")], RACE),
        ([store("a"), compute("b", "a"), store("b")], RACE),
        ([store("a"), load("a", 64), compute("b", "a"), store("b")], CLEAN),
        ([store("a"), mem_bar("VST_VST"), store("b", 64), load("b")], CLEAN),
    ],
)
def test_order_within_a_vector_function(steps, expected):
    assert outcome([call(*steps)]) == expected


def test_a_call_is_one_operation_towards_other_pipes_and_calls():
    transfer = Instruction("work", "MTE3", 9, touches=[Touch("UB", byte_set(64, 4), "read")])
    stores = call(store("a"), store("b", 64))
    assert judge({(0, 1): [stores, transfer]}).races == {frozenset({2, 9})}
    assert outcome([stores, call(load("c")), *flag("V", "MTE3"), transfer]) == CLEAN


def thread(text):
    """Signals and spins take their element as a last digit, and a spin waits for one signal."""
    for word in text.split():
        if word in ("read", "write", "atomic"):
            yield ThreadStep("access", touch=Touch("GM", 15, word))
        elif word[-1].isdigit():
            yield ThreadStep(word[:-1], element=int(word[-1]), goal=1)
        else:
            yield ThreadStep({"fence": "threadfence", "near": "threadfence_block", "sync": "syncthreads"}[word])


def launches(text):
    """`;` ends a launch, and `|` a thread."""
    return [Instruction("work", "V", threads=[list(thread(x)) for x in each.split("|")]) for each in text.split(";")]


@pytest.mark.parametrize(
    ("blocks", "expected"),
    [
        (["write read"], CLEAN),
        (["write | read"], RACE),
        (["atomic | atomic"], CLEAN),
        (["atomic | read"], RACE),
        (["write sync | sync read"], CLEAN),
        (["write | ; | read"], CLEAN),
        (["sync | "], DEADLOCK),
        (["write near signal0 | spin0 read"], CLEAN),
        (["write signal0 | spin0 read"], RACE),
        (["spin0 signal0"], DEADLOCK),
        (["spin0 ; signal0"], DEADLOCK),
        (["write fence signal0", "spin0 read"], CLEAN),
        (["spin0 read", "write fence signal0"], CLEAN),
        (["write near signal0", "spin0 read"], RACE),
        (["write signal0 fence", "spin0 read"], RACE),
        (["fence write signal0", "spin0 read"], RACE),
        (["write fence signal0", "read spin0"], RACE),
        (["signal1 write fence signal0", "spin1 read"], RACE),
        (["write fence signal0", "spin1 read"], DEADLOCK),
        (["spin0 signal1", "spin1 signal0"], DEADLOCK),
        (["write | fence signal0", "spin0 read"], RACE),
        (["write fence | signal0", "spin0 read"], RACE),
        (["write sync | sync signal0", "spin0 read"], RACE),
        (["write sync | sync fence signal0", "spin0 read"], CLEAN),
        (["write fence sync | sync signal0", "spin0 read"], CLEAN),
        (["write ; signal0", "spin0 read"], CLEAN),
        (["write fence signal0", "spin0 | read"], RACE),
        (["write fence signal0", "spin0 sync | sync read"], CLEAN),
        (["write fence signal0", "spin0 | ; | read"], CLEAN),
        # A thread needs no fence to pass on what it has acquired, but does for its own accesses.
        (["write fence signal0", "spin0 signal1", "spin1 read"], CLEAN),
        (["write fence signal0", "spin0 sync | sync signal1", "spin1 read"], CLEAN),
        (["write near signal0 | spin0 signal1", "spin1 read"], RACE),
        (["write fence signal0", "spin0 | signal1", "spin1 read"], RACE),
        (["signal0", "write spin0 signal1", "spin1 read"], RACE),
    ],
    ids=str,
)
def test_order_among_simt_threads(blocks, expected):
    assert outcome(*map(launches, blocks)) == expected


SIGNAL, SPIN = Instruction("signal", "S"), Instruction("spin", "S", goal=1)
STORE = Instruction("work", "MTE3", touches=[Touch("GM", 15, "write")])
LOAD = Instruction("work", "MTE2", touches=[Touch("GM", 15, "read")])


@pytest.mark.parametrize(
    ("writer", "reader", "expected"),
    [
        ([STORE, *flag("MTE3", "S"), SIGNAL], [SPIN, LOAD], CLEAN),
        ([STORE, SIGNAL], [SPIN, LOAD], RACE),
        ([STORE, *flag("MTE3", "S"), SIGNAL], [LOAD, SPIN], RACE),
        ([STORE], [SPIN, LOAD], DEADLOCK),
        ([STORE, *flag("MTE3", "V"), *launches("signal0")], [SPIN, *launches("read")], CLEAN),
        ([STORE, *launches("fence signal0")], [SPIN, LOAD], RACE),
        ([*launches("write fence"), SIGNAL], launches("spin0 read"), RACE),
        ([*launches("write"), *flag("V", "S"), SIGNAL], [*launches("spin0"), *flag("V", "MTE2"), LOAD], CLEAN),
        (launches("write fence signal0"), [*launches("spin0"), LOAD], RACE),
    ],
)
def test_atomics_order_scalar_units_and_transfers(writer, reader, expected):
    assert outcome(writer, reader) == expected


@pytest.mark.parametrize(
    "blocks",
    [
        [launches("signal0 | signal0"), launches("spin0")],
        [[*launches("spin0"), SIGNAL]],
        [[*launches("spin1"), SIGNAL], launches("spin0 signal1")],
    ],
)
def test_a_program_whose_meaning_depends_on_the_schedule_gets_no_verdict(blocks):
    with pytest.raises(DependsOnSchedule):
        outcome(*blocks)


def matmul(phase, offset=0, length=1024):
    return Instruction("work", "M", detail=phase, touches=[Touch("L0C", byte_set(offset, length), "write")])


def read(phase, offset=0, length=1024):
    return Instruction("work", "FIX", detail=phase, touches=[Touch("L0C", byte_set(offset, length), "read")])


@pytest.mark.parametrize(
    ("instructions", "expected"),
    [
        ([matmul("Final"), read("Partial"), read("Final")] * 2, CLEAN),
        ([read("Final"), matmul("Final")], CLEAN),
        ([matmul("Final"), read("")], RACE),
        ([matmul("", 1024), matmul("Final"), read("Final"), read("", 1024)], CLEAN),
        ([matmul("Final"), matmul("", 1024), read("Final"), read("", 1024)], RACE),
        ([matmul("Partial"), matmul("Final"), read("Final")], RACE),
        ([matmul("Partial"), Instruction("barrier", "M"), matmul("Final"), read("Final")], CLEAN),
        ([matmul("Partial"), read("Final")], DEADLOCK),
        ([matmul("Final"), read("Partial"), matmul("Final")], DEADLOCK),
        ([matmul("Final"), read("Final"), read("Final")], DEADLOCK),
        ([matmul("Final", 0, 2048), read("Final", 1024), read("Final")] * 2, CLEAN),
        ([matmul("Final", 0, 2048), read("Final")] * 2, DEADLOCK),
        ([matmul("Final"), read("Final", 0, 2048)], DEADLOCK),
    ],
)
def test_unit_flags(instructions, expected):
    assert outcome(instructions, core=CUBE) == expected
