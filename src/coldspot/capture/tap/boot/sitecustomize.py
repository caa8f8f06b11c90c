"""Python runs this at start-up, since `coldspot run` puts its folder on PYTHONPATH.

Any version of Python may come across it. Where the tap cannot start, the program runs without.
"""

import os
import sys


def _start_tap(folder):
    from importlib import import_module, util

    spec = util.spec_from_file_location("_coldspot_tap", os.path.join(folder, "__init__.py"))
    sys.modules[spec.name] = util.module_from_spec(spec)
    import_module(spec.name + ".child").start()


_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
try:
    _start_tap(os.path.dirname(_here))
except Exception:
    pass

# The program's own takes this one's place. If there is none, `site` expects the ImportError.
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
