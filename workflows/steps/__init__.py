"""Each module holds the steps of one subject. A step reads before it acts, so it can run any number of times.

Importing this package imports all of its modules, which registers their steps.
"""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
