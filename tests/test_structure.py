"""The rules of docs/architecture.md."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import fdarobust as fr
from fdarobust.families import FAMILIES
from fdarobust.terms.registry import TERMS

ROOT = Path(fr.__file__).parent
# Each list runs from the bottom up. A part may import from its own level and from those below.
COMMON = [
    {"exceptions", "_typing"},
    {"_numerics", "_resources", "options", "tuning"},
    {"solver", "repair"},
    {"families"},
    {"problem"},
    {"terms"},
]
INPUT_WING = [{"data"}, {"formula"}, {"design"}]
NUMERICAL_WING = [{"mixed"}, {"lasso", "robust", "regions", "estimate"}, {"joint"}, {"inference"}]
TOP = [
    {"fit"},
    {"prediction"},
    {"plots", "storage"},
    {"results"},
    {"model", "estimator"},
    {"simulation", "datasets", "__init__"},
]
LEVELS = [*COMMON, *INPUT_WING, *NUMERICAL_WING, *TOP]
RANK = {part: rank for rank, level in enumerate(LEVELS) for part in level}
TABLE_LIBRARIES = {"pandas", "patsy", "narwhals", "polars", "pyarrow", "xarray", "skfda"}


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


def part_of(module):
    return [*module.split("."), "__init__"][1]


TREES = {module_name(p): ast.parse(p.read_text("utf-8")) for p in sorted(ROOT.rglob("*.py"))}


def imports(module):
    """The modules that one imports, at its top or inside a function."""
    for node in ast.walk(TREES[module]):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in TREES else node.module


@pytest.mark.parametrize("module", TREES)
def test_imports_point_down_and_stay_in_their_wing(module):
    part, imported = part_of(module), set(imports(module))
    parts = {part_of(name) for name in imported & TREES.keys()}
    libraries = {name.partition(".")[0] for name in imported}
    assert all(RANK[each] <= RANK[part] for each in parts)
    assert "patsy" not in libraries or part == "formula"
    # What these parts import obeys the same rule, so pandas cannot reach them indirectly either.
    if part in set().union(*COMMON, *NUMERICAL_WING):
        assert not parts & set().union(*INPUT_WING)
        assert not libraries & TABLE_LIBRARIES


def test_no_modules_import_each_other():
    graph = {module: set(imports(module)) & TREES.keys() for module in TREES}
    assert len(list(TopologicalSorter(graph).static_order())) == len(TREES)


def words(node):
    """The names and the texts in an expression."""
    for each in ast.walk(node):
        if isinstance(each, ast.Constant) and isinstance(each.value, str):
            yield repr(each.value)
        elif isinstance(each, ast.Name):
            yield each.id
        elif isinstance(each, ast.Attribute):
            yield each.attr


def questions(tree, names):
    """The code that compares with one of ``names``, tests for it or looks something up by it."""
    for node in ast.walk(tree):
        asked = []
        if isinstance(node, ast.Compare):
            asked = [node.left, *node.comparators]
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("isinstance", "issubclass"):
            asked = node.args[1:]
        elif isinstance(node, ast.Match):
            asked = [case.pattern for case in node.cases]
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            asked = getattr(node.func.value, "keys", [])
        elif isinstance(node, ast.Subscript):
            asked = getattr(node.value, "keys", [])
        if any(names.intersection(words(each)) for each in asked if each is not None):
            yield ast.unparse(node)


def names_of(registry):
    """Each registered name, and the names of its class and of the bases under the common one."""
    bases = {base.__name__ for kind in registry.values() for base in kind.__mro__}
    return (bases | set(map(repr, registry))) - {"Family", "Term", "ABC", "object"}


@pytest.mark.parametrize(("home", "registry"), [("families", FAMILIES), ("terms", TERMS)])
def test_only_its_own_folder_asks_which_family_or_term_it_has(home, registry):
    asking = {
        module: found
        for module, tree in TREES.items()
        if part_of(module) != home and (found := list(questions(tree, names_of(registry))))
    }
    assert not asking


@pytest.mark.parametrize(
    "code",
    [
        "family.name == 'poisson'",
        "name in ('gaussian', 'other')",
        "isinstance(family, (families.Binomial, int))",
        "{'binomial': 1}.get(name)",
        "{'binomial': 1}[name]",
        "match family:\n  case Poisson(): pass",
    ],
)
def test_such_a_question_is_noticed(code):
    assert list(questions(ast.parse(code), names_of(FAMILIES)))
