"""Cheaper imports, which are a large part of the time that one participant takes."""

import gc
import pkgutil
import sys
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
