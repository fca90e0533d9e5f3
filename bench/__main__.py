"""Runs the benchmarks whose names hold one of the words given, or all of them."""

import importlib
import pkgutil
import sys
import tempfile
import traceback
from pathlib import Path

failed = []
for found in pkgutil.iter_modules([str(Path(__file__).parent)]):
    wanted = not sys.argv[1:] or any(word in found.name for word in sys.argv[1:])
    if found.name == "__main__" or not wanted:
        continue
    module = importlib.import_module(f"bench.{found.name}")
    if hasattr(module, "run"):
        with tempfile.TemporaryDirectory(prefix="chgate-bench-") as folder:
            try:
                module.run(Path(folder))
            except Exception:  # A whole run is too long to lose.
                traceback.print_exc()
                failed.append(found.name)
if failed:
    sys.exit(f"Failed: {', '.join(failed)}")
