"""Runs MODULE.FUNCTION with JSON arguments, and prints its result and how long it took after its imports."""

import importlib
import json
import sys
import time

if __name__ == "__main__":
    module, name = sys.argv[1].rsplit(".", 1)
    function = getattr(importlib.import_module(f"bench.{module}"), name)
    start = time.perf_counter()
    result = function(*json.loads(sys.argv[2]))
    print(json.dumps({"seconds": time.perf_counter() - start, "result": result}))
