"""The package's imports form no cycle, and its subpackages depend on each other one way.

The source is read and not run, so an import inside a function or under `TYPE_CHECKING` counts like any other.
"""

import ast
import graphlib
import importlib.util
from collections.abc import Iterator
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "python" / "tilepipe"

#: The subpackages and top-level modules. Each may import only those before it.
LAYERS = """
    _core findings errors unsupported frontend portability kernel_coverage debugger runtime language mismatch report
    compat npu cases tuning exploring __init__ pytest_plugin fixing cli __main__
""".split()

#: For each module, the modules of the same package that it imports.
Graph = dict[str, set[str]]


def imported_names(source: str, package: str) -> Iterator[str]:
    """Absolute dotted names, which may end in an attribute. Relative imports start from `package`."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith(("import_module", "sys.modules.get")):
            yield from (str(name.value) for name in node.args[:1] if isinstance(name, ast.Constant))


def prefixes(name: str) -> list[str]:
    """For "a.b.c", the names "a", "a.b" and "a.b.c"."""
    parts = name.split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]


def import_graph(root: Path) -> Graph:
    # A stub stands for a compiled module.
    files = {
        ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"): file
        for file in sorted([*root.rglob("*.py"), *root.rglob("*.pyi")])
    }
    graph: Graph = {module: set() for module in files}
    for module, file in files.items():
        package = ".".join(file.parent.relative_to(root.parent).parts)
        for name in imported_names(file.read_text(encoding="utf-8"), package):
            if loaded := [each for each in prefixes(name) if each in files]:
                # An import also runs each `__init__.py` on its way, but those above the importer have already started.
                graph[module] |= {loaded[-1], *(set(loaded) - set(prefixes(package)))}
    return graph


def find_cycle(graph: Graph) -> str:
    """One cycle as "a -> b -> a", where each module imports the next. Empty if there is none."""
    try:
        graphlib.TopologicalSorter({module: sorted(imports) for module, imports in graph.items()}).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return ""


def layer_of(module: str) -> str:
    return module.split(".")[1] if "." in module else "__init__"


def upward_imports(graph: Graph, layers: list[str]) -> list[str]:
    return [
        f"{module} imports {imported}"
        for module, imports in graph.items()
        for imported in sorted(imports)
        if layers.index(layer_of(imported)) > layers.index(layer_of(module))
    ]


def made_up_graph(folder: Path, sources: dict[str, str]) -> Graph:
    for name, source in ({"__init__.py": ""} | sources).items():
        file = folder / "toy" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(source)
    return import_graph(folder / "toy")


@pytest.fixture(scope="module")
def graph() -> Graph:
    return import_graph(PACKAGE)


def test_modules_form_no_cycle(graph: Graph) -> None:
    assert "tilepipe.findings" in graph["tilepipe.errors"], "the package's source was not read"
    cycle = find_cycle(graph)
    assert not cycle, f"import cycle: {cycle}"


def test_subpackages_depend_one_way(graph: Graph) -> None:
    assert set(map(layer_of, graph)) == set(LAYERS), "give each subpackage and top-level module a place in LAYERS"
    assert upward_imports(graph, LAYERS) == []


@pytest.mark.parametrize(
    "closing_import",
    [
        "import toy.a",
        "from toy import a",
        "from toy.a import thing",
        "from . import a",
        "from .a import thing",
        "def late():\n    import toy.a",
        "if TYPE_CHECKING:\n    from toy.a import Thing",
        "importlib.import_module('toy.a')",
        "sys.modules.get('toy.a')",
    ],
)
def test_a_cycle_is_found_and_named(tmp_path: Path, closing_import: str) -> None:
    chain = {"a.py": "import toy.b", "b.py": "import toy.c", "c.py": "import os"}
    assert find_cycle(made_up_graph(tmp_path, chain)) == ""
    assert find_cycle(made_up_graph(tmp_path, chain | {"c.py": closing_import})) == "toy.a -> toy.b -> toy.c -> toy.a"


def test_a_cycle_through_the_init_of_a_subpackage_is_found(tmp_path: Path) -> None:
    sources = {"a.py": "import toy.sub.leaf", "sub/__init__.py": "from .. import a", "sub/leaf.py": ""}
    assert find_cycle(made_up_graph(tmp_path, sources)) == "toy.a -> toy.sub -> toy.a"


def test_subpackages_that_import_each_other_are_found_even_without_a_cycle_of_modules(tmp_path: Path) -> None:
    sources = {"low/a.py": "", "high/b.py": "import toy.low.a", "low/c.py": "import toy.high.b"}
    graph = made_up_graph(tmp_path, sources)
    assert find_cycle(graph) == ""
    assert upward_imports(graph, ["low", "high", "__init__"]) == ["toy.low.c imports toy.high.b"]
