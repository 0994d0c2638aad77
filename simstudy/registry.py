"""Find the named classes of a package, so that a new file in it needs no entry elsewhere."""

import inspect
import pkgutil
from importlib import import_module
from typing import Any


def discover(package: str, base: type, first: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return each subclass of `base` that states a `name`, from the package's files. Those in `first` lead."""
    files = [module.name for module in pkgutil.iter_modules(import_module(package).__path__)]
    found = {}
    for file in dict.fromkeys([*first, *files]):
        module = import_module(f"{package}.{file}")
        for member in vars(module).values():
            defined_here = inspect.isclass(member) and member.__module__ == module.__name__
            if defined_here and issubclass(member, base) and isinstance(name := vars(member).get("name"), str):
                found[name] = member
    return found
