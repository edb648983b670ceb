"""Imports what a suite names as `module:name`, so that each suite gets the modules in its own folder."""

import importlib
import os
import pkgutil
import re
import sys
import sysconfig
import traceback
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from pytest_agenteval.errors import Invalid, Where, did_you_mean

_NAME = r"[^\W\d]\w*(?:\.[^\W\d]\w*)*"

_suites: dict[Path, Path] = {}  # by case file
_added: list[str] = []  # the folders that we put on sys.path
_entered: list[str] = []  # those of them that are at its front
_set_aside: dict[str, dict[str, ModuleType]] = {}  # a module and its submodules, by its location


def resolve(reference: str, where: Where) -> Any:
    """Searches the folder of `where.file`, then its suite's folder, then sys.path. Raises Invalid."""
    parts = re.fullmatch(rf"([\w.-]+):({_NAME})", reference.strip())
    if not parts or parts[1].startswith(".") or (parts[1].endswith(".py") and _is_file(parts[1], where)):
        raise Invalid(
            f'{where}: "{reference}" does not name a Python object; write module:name, as in '
            "my_agent:answer for answer() in my_agent.py"
        )
    enter(where.file)
    found: Any = _import(parts[1], where)
    for name in parts[2].split("."):
        if not hasattr(found, name):
            public = (each for each in dir(found) if not each.startswith("_"))
            raise Invalid(f'{where}: {parts[1]} has no "{parts[2]}"{did_you_mean(name, public)}')
        found = getattr(found, name)
    return found


def adopt(suite: Path, case_files: Iterable[Path]) -> None:
    """What these files name is also searched for in this suite's folder."""
    _suites.update(dict.fromkeys(case_files, suite))


def enter(file: Path) -> None:
    """From now on, `import x` finds the x beside this suite or case file, not another suite's."""
    folders = _folders(file)
    if folders == _entered and sys.path[: len(folders)] == folders:
        return
    # Other suites' folders stay, last, for what their agents import only when called.
    _added.extend(folder for folder in folders if folder not in sys.path and folder not in _added)
    others = [folder for folder in _added if folder not in folders]
    sys.path[:] = [*folders, *(each for each in sys.path if each not in folders + others), *others]
    importlib.invalidate_caches()
    for name in _names_in(folders + _entered):
        _switch(name)
    _entered[:] = folders


def _is_file(name: str, where: Where) -> bool:
    return (where.file.parent / name).is_file()


def _folders(file: Path) -> list[str]:
    files = (file, _suites.get(file, file))
    return list(dict.fromkeys(os.path.abspath(each.parent) for each in files))


def _names_in(folders: list[str]) -> set[str]:
    packages = {entry.name for folder in folders for entry in Path(folder).glob("*/")}
    return (packages | {module.name for module in pkgutil.iter_modules(folders)}) - {"conftest"}


def _location(spec: Any) -> str:
    """A module's file, or the first folder of a package that has no __init__.py."""
    found = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
    return os.path.realpath(found) if found and os.path.isabs(found) else ""


def _loaded_from(name: str) -> str:
    module = sys.modules.get(name)
    if module and not getattr(module, "__file__", None):
        # A namespace package's own path follows sys.path, so ask what was loaded from it.
        inner = (each for key, each in list(sys.modules.items()) if key.startswith(f"{name}."))
        for each in inner:
            if file := getattr(each, "__file__", None):
                depth = each.__name__.count(".") + hasattr(each, "__path__")
                return str(Path(os.path.realpath(file)).parents[depth - 1])
    return _location(getattr(module, "__spec__", None))


def _is_installed(location: str) -> bool:
    homes = (os.path.realpath(sysconfig.get_path(kind)) for kind in ("stdlib", "purelib", "platlib"))
    return not location or any(Path(location).is_relative_to(home) for home in homes)


def _switch(name: str) -> None:
    """Make sys.modules hold the module of this name that sys.path now leads to, if it was ever loaded."""
    wanted, loaded = _location(PathFinder.find_spec(name)), _loaded_from(name)
    if not wanted or wanted == loaded or (name in sys.modules and _is_installed(loaded)):
        return
    if name in sys.modules:
        family = [key for key in list(sys.modules) if key.partition(".")[0] == name]
        _set_aside[loaded] = {key: sys.modules.pop(key) for key in family}
    sys.modules.update(_set_aside.pop(wanted, {}))


def _import(module: str, where: Where) -> ModuleType:
    top = module.partition(".")[0]
    own = PathFinder.find_spec(top, _entered)
    if own and own.origin and top in sys.modules and _loaded_from(top) != _location(own):
        raise Invalid(f'{where}: the installed module "{top}" hides the one in this folder; rename yours')
    foreign = PathFinder.find_spec(top, [folder for folder in _added if folder not in _entered])
    try:
        if foreign and _location(foreign) == _location(PathFinder.find_spec(top)):
            raise ModuleNotFoundError(name=top)  # or this suite would work only beside the other
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
            hint = did_you_mean(top, sorted(each.name for each in pkgutil.iter_modules(_entered)))
            fix = "; put it in the suite's folder, or add its folder to pytest's pythonpath setting"
            raise Invalid(
                f'{where}: there is no module "{error.name}"{hint if "mean" in hint and not own else fix}'
            ) from None
        frames = traceback.extract_tb(error.__traceback__)
        users = [
            each for each in frames[1:] if os.path.isabs(each.filename) and not _is_installed(each.filename)
        ]
        at = f" at {Where(Path(users[-1].filename), users[-1].lineno)}" if users else ""
        raise Invalid(f"{where}: importing {module} failed{at}: {type(error).__name__}: {error}") from None
