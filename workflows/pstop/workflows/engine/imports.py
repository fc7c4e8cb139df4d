"""Cheaper imports, which are a large part of the time that one participant takes."""

import gc
import importlib
import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any


def load(name: str) -> Any:
    """The object called "module:name". What it imports is kept from the garbage collector."""
    n_modules = len(sys.modules)
    gc.disable()
    try:
        return pkgutil.resolve_name(name)
    finally:
        if len(sys.modules) > n_modules:
            gc.freeze()
        gc.enable()


@contextmanager
def postponed(module: str) -> Iterator[None]:
    """Code that imports `module` within the block gets a stand-in, which loads it on first use."""
    stand_in = ModuleType(module)
    sys.modules.setdefault(module, stand_in)
    try:
        yield
    finally:
        if sys.modules[module] is stand_in:
            del sys.modules[module]
        vars(stand_in)["__getattr__"] = lambda name: getattr(importlib.import_module(module), name)
