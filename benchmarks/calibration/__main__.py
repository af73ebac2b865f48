"""Check reported errors, intervals and totals against simulated landscapes.

    python -m benchmarks.calibration [SCENARIO...] [--recipe rf] [--draws 200] [--first-seed 0]

All intervals are at the 90% level. The RMSE ratio is the reported RMSE divided by the true one.
"""

import argparse
import json
import time
from pathlib import Path

import pandas as pd

from benchmarks.calibration.scenarios import SCENARIOS
from benchmarks.calibration.trials import summarise, trial


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help=", ".join(SCENARIOS))
    parser.add_argument("--recipe", default="rf")
    parser.add_argument("--draws", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--log", type=Path, help="Add each draw to this file, as a line of JSON.")
    options = parser.parse_args()
    for position, name in enumerate(options.scenarios or SCENARIOS):
        start, trials = time.process_time(), []
        for seed in range(options.first_seed, options.first_seed + options.draws):
            trials.append(trial(name, options.recipe, seed))
            if options.log:
                about = {"scenario": name, "recipe": options.recipe, "seed": seed}
                with options.log.open("a") as log:
                    print(json.dumps(about | trials[-1], default=float), file=log)
        row = summarise(trials) | {"CPU-s a draw": (time.process_time() - start) / options.draws}
        table = pd.DataFrame([row], [f"{name:18}"]).to_string(col_space=12, float_format="%.3f")
        print(table if position == 0 else table.splitlines()[1], flush=True)
        if refusals := [each["refusal"] for each in trials if "refusal" in each]:
            print(f"    {len(refusals)} refused: {refusals[0]}")


main()
