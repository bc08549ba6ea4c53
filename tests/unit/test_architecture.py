"""The rules that keep the source readable: where things live, and what may import what."""

import ast
import graphlib
from pathlib import Path

import pytest

from tests.helpers import ROOT
from tests.mutations import MUTATIONS

# A package may import from those on the lines above it, and from itself.
LAYERS = [
    {"model"},
    {"support"},
    {"scheduler", "page", "demo"},
    {"engine", "persist", "fetcher"},
    {"crawler", "tasks"},
    {"skitter", "dashboard"},
    {"parser", "commands"},
    {"main"},
]
HEIGHT = {name: height for height, layer in enumerate(LAYERS) for name in layer}


def read_modules(root):
    files = [*root.glob("*.py"), *(file for name in HEIGHT for file in (root / name).rglob("*.py"))]
    names = {".".join(file.relative_to(root).with_suffix("").parts): file for file in files}
    return {
        name.removesuffix(".__init__"): ast.parse(file.read_bytes())
        for name, file in names.items()
        if name.partition(".")[0] in HEIGHT
    }


MODULES = read_modules(ROOT)


def imported_names(tree):
    """Every import counts, in either form, and inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape these checks"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_graph(modules):
    return {
        module: {
            name if name in modules else name.rpartition(".")[0]
            for name in imported_names(tree)
            if name.partition(".")[0] in HEIGHT
        }
        for module, tree in modules.items()
    }


def find_cycle(graph):
    """Look among files, and then among the subfolders of each folder."""
    for depth in (9, 3, 2, 1):
        merged = {}
        for module, imported in graph.items():
            here, *others = (".".join(name.split(".")[:depth]) for name in (module, *imported))
            merged.setdefault(here, set()).update(set(others) - {here})
        try:
            graphlib.TopologicalSorter(merged).prepare()
        except graphlib.CycleError as error:
            return error.args[1]
    return []


def test_imports_run_one_way():
    upwards = [
        (module, name)
        for module, imported in import_graph(MODULES).items()
        for name in imported
        if (top := name.partition(".")[0]) != (own := module.partition(".")[0])
        and HEIGHT[top] >= HEIGHT[own]
    ]
    assert len(MODULES) > 150
    assert upwards == []


def test_there_is_no_import_cycle():
    assert find_cycle(import_graph(MODULES)) == []


@pytest.mark.parametrize(
    "files",
    [
        {"a/one": "import engine.a.two", "a/two": "def f():\n from engine.a.one import x"},
        {"a/one": "from engine.b import two", "b/two": "", "b/three": "import engine.a.one"},
    ],
)
def test_a_cycle_would_be_found(files):
    for name, source in files.items():
        Path("engine", name).parent.mkdir(parents=True, exist_ok=True)
        Path("engine", f"{name}.py").write_text(source)
    assert find_cycle(import_graph(read_modules(Path.cwd()))) != []


def test_each_folder_holds_only_its_own_kind_of_thing():
    for module, tree in MODULES.items():
        libraries = {name.partition(".")[0] for name in imported_names(tree)}
        if module.startswith(("model", "scheduler", "engine")):
            drivers = {"sqlite3", "redis", "confluent_kafka", "psycopg", "requests", "pycurl"}
            assert libraries & drivers == set(), module
        if module.startswith("parser."):
            assert "site = Site(" in ast.unparse(tree), module


def test_no_folder_is_a_long_flat_list():
    folders = [module.rpartition(".")[0] for module in MODULES]
    assert {folder for folder in folders if folders.count(folder) > 20} == set()


def test_every_module_class_and_public_function_says_what_it_is_for():
    """A method needs no docstring if its protocol or its base class has the words for it."""
    classes = [
        n for tree in MODULES.values() for n in ast.walk(tree) if isinstance(n, ast.ClassDef)
    ]
    protocols = [each for each in classes if "Protocol" in map(ast.unparse, each.bases)]
    promised = {getattr(method, "name", "") for each in protocols for method in each.body}
    silent = []
    for module, tree in MODULES.items():
        nodes = [tree, *tree.body]
        for each in (node for node in tree.body if isinstance(node, ast.ClassDef)):
            if each in protocols:
                nodes += each.body
            elif not each.bases or ast.unparse(each.bases[0]).endswith("Struct"):
                nodes += [node for node in each.body if getattr(node, "name", "") not in promised]
        for node in nodes:
            name = getattr(node, "name", "")
            is_public = isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and name[0] != "_"
            if (is_public or isinstance(node, ast.Module | ast.ClassDef)) and not ast.get_docstring(
                node
            ):
                silent.append(f"{module} {name}")
    assert silent == []


@pytest.mark.parametrize("mutation", MUTATIONS, ids=lambda each: each.fault)
def test_each_fault_of_make_mutations_still_has_its_place(mutation):
    source = (ROOT / mutation.file).read_text(encoding="utf-8")
    assert source.count(mutation.old) == 1
    ast.parse(source.replace(mutation.old, mutation.new))
