"""Runs benchmarks at a tiny size, all in this process, to show that they still work. The figures mean nothing.

python benchmarks/tiny.py [SCRIPT]...

The last line of output is a JSON object that says how each script ended.
"""

import json
import os
import sys
import time
import traceback
from pathlib import Path
from unittest.mock import patch

HERE = Path(__file__).parent
QUICK = {"max_epochs": 1, "twins": 0, "audit": False}


def scripts():
    """Every benchmark that can be run by itself."""
    runnable = (path for path in HERE.glob("*.py") if '__name__ == "__main__"' in path.read_text())
    return sorted(path.name for path in runnable if path.name not in ("tiny.py", "marketplace.py"))


def outcome(script):
    from harness import MissingDataError, run_here

    try:
        printed = run_here([sys.executable, HERE / script])
    except MissingDataError as error:
        return {"status": "skipped", "text": str(error)}
    except (Exception, SystemExit):
        return {"status": "failed", "text": traceback.format_exc()}
    return {"status": "ran", "text": printed}


def main(names):
    os.environ["PROPSAGE_TINY"] = "1"
    from propsage.api import fitting
    from propsage.config import request_settings

    def quick_settings(preset, changes, epochs):
        return request_settings(preset, changes | QUICK, epochs)

    outcomes = {}
    with patch.object(fitting, "request_settings", quick_settings):
        for name in names:
            start = time.process_time()
            outcomes[name] = outcome(name)
            print(f"## {name} {outcomes[name]['status']}, in {time.process_time() - start:.1f} s of CPU")
            print(outcomes[name]["text"], flush=True)
    print(json.dumps(outcomes))
    return any(result["status"] == "failed" for result in outcomes.values())


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or scripts()))
