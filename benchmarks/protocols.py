"""Run the studies that chapters show as stored, or the named ones. Finished runs are skipped."""

import json
import sys
import time
from functools import partial

from pinnlib import gallery, study

from . import (
    activation_protocols,
    boosting_protocols,
    causal_protocols,
    ntk_protocols,
    sampling_protocols,
    small_boosting_protocols,
    time_protocols,
    weight_protocols,
)
from .provenance import made_with

MODULES = (
    ntk_protocols,
    activation_protocols,
    weight_protocols,
    sampling_protocols,
    small_boosting_protocols,
    boosting_protocols,
    causal_protocols,
    time_protocols,
)
PROTOCOLS = {protocol.__name__: protocol for module in MODULES for protocol in module.PROTOCOLS}


def main() -> None:
    for name in sys.argv[1:] or PROTOCOLS:
        began, file = time.perf_counter(), gallery.RESULTS / f"{name}.jsonl"
        if not file.exists():  # a study that goes on is as old as its first run
            file.with_suffix(".json").write_text(json.dumps(made_with(), indent=1) + "\n")
        PROTOCOLS[name](partial(study, seeds=5, workers=2, file=file))
        print(f"{name}: {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
