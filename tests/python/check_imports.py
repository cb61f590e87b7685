#!/usr/bin/env python3
"""Checks that the Python package and its extension depend in one direction only, lazy imports included.

Usage: check_imports.py [FOLDER], where FOLDER has the layout of python/ and is that by default.
"""

import ast
import graphlib
import re
import sys
from pathlib import Path

# A part may use itself and the parts before it. Each backend and each operation of the extension is a part of its own.
PACKAGE = [
    "_libraries",
    "_versions",
    "_core",
    "_compilers",
    "_solvers",
    "_base",
    "_specs",
    "_backends",
    "_dispatch",
    "_packed",
    "_ops",
    "_runtime",
]
PACKAGE += ["nn", "__main__", "__init__"]
EXTENSION = ["common", "ops", "module"]
SHARED_BACKENDS = {"numpy", "supported_torch", "__init__"}
FRAMEWORKS = {"torch", "jax", "cupy", "numpy"}


def module_of(name, modules):
    """kukri.x.y is a module, a package, or a name that kukri.x defines."""
    path = tuple(name.split("."))
    return next(each for each in (path, (*path, "__init__"), path[:-1], (*path[:-1], "__init__")) if each in modules)


def imports_of(path):
    """Pairs of a name and whether a function imports it."""
    tree = ast.parse(path.read_text())
    lazy = {node for each in ast.walk(tree) if isinstance(each, ast.FunctionDef) for node in ast.walk(each)}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from ((alias.name, node in lazy) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((f"{'.' * node.level}{node.module}.{alias.name}", node in lazy) for alias in node.names)


def package_edges(root):
    files = {path.relative_to(root).with_suffix("").parts: path for path in (root / "kukri").rglob("*.py*")}
    files = {module: path for module, path in files.items() if path.suffix in (".py", ".pyi")}
    for module, path in files.items():
        if module[-1] == "backend":  # Backend.bind_all() may import any module of its folder.
            yield from ((module, other, None) for other in files if other[:-1] == module[:-1] and other != module)
        if path.suffix == ".pyi":  # Its imports name types, and never run.
            continue
        for name, is_lazy in imports_of(path):
            top = name.split(".")[0]
            if top == "":
                yield module, (name,), "an import must be absolute"
            elif top in FRAMEWORKS and module[1] not in ("_backends", "nn"):
                yield module, (name,), "only the backends and nn may import a framework"
            elif top == "kukri":
                target = module_of(name, files)
                yield module, target, package_mistake(module[1:], target[1:], is_lazy)


def package_mistake(module, target, is_lazy):
    if not {module[0], target[0]} <= set(PACKAGE):
        return "a new part needs a place in check_imports.py"
    if PACKAGE.index(target[0]) > PACKAGE.index(module[0]):
        return f"{module[0]} must not use {target[0]}"
    if is_lazy != (module[0] == "_dispatch" and target[0] == "_backends"):
        return "_dispatch imports the backends lazily, and no other import is lazy"
    if target[0] == "_backends" and module[0] not in ("_backends", "_dispatch", "nn"):
        return "it must reach a backend through _dispatch"
    if module[0] == target[0] == "_backends" and module[1] != target[1] and target[1] not in SHARED_BACKENDS:
        return "one backend must not use another"
    return None


def extension_edges(root):
    for path in (root / "src").rglob("*.[ch]pp"):
        file = path.relative_to(root / "src").parts
        for name in re.findall(r'#include "python/src/(.*)"', path.read_text()):
            target = tuple(name.split("/"))
            rank, target_rank = (EXTENSION.index(Path(each[0]).stem) for each in (file, target))
            is_wrong = target_rank > rank or (target[0] == "ops" and file[:2] != target[:2])
            yield file, target, "only an operation's own files may include its headers" if is_wrong else None


def mistakes_in(root):
    graph = {}
    for source, target, mistake in (*package_edges(root), *extension_edges(root)):
        graph.setdefault("/".join(source), set()).add("/".join(target))
        if mistake is not None:
            yield f"{'/'.join(source)} uses {'/'.join(target)}: {mistake}"
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as cycle:
        yield f"these form a cycle: {' <- '.join(cycle.args[1])}"


if __name__ == "__main__":
    sys.exit("\n".join(mistakes_in(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "python")) or 0)
