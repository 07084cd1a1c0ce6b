"""Run the studies that chapters show as stored, or the named ones. Finished runs are skipped."""

import sys
import time
from functools import partial

from pinnlib import gallery, study

from . import boosting_protocols, ntk_protocols, time_protocols

PROTOCOLS = {
    protocol.__name__: protocol
    for module in (ntk_protocols, boosting_protocols, time_protocols)
    for protocol in module.PROTOCOLS
}


def main() -> None:
    for name in sys.argv[1:] or PROTOCOLS:
        began = time.perf_counter()
        PROTOCOLS[name](partial(study, seeds=5, workers=2, file=gallery.RESULTS / f"{name}.jsonl"))
        print(f"{name}: {time.perf_counter() - began:.0f} s", flush=True)


if __name__ == "__main__":
    main()
