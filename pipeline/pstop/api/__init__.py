"""Every analysis for a notebook, on arrays, data frames and nibabel images.

The names are listed in `__init__.pyi`, and each loads its libraries on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
