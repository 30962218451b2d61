"""Every correct port passes, and each error that is injected into one is identified.

R2CHECK_DRAWS=2000 runs a longer search, and -s shows the rates.
"""

import os
from collections import Counter, defaultdict

from support.random_ports import classify_outcome, run_trial

DRAW_COUNT = int(os.environ.get("R2CHECK_DRAWS", 100))


def test_correct_ports_pass_and_injected_errors_are_identified():
    seeds = defaultdict(list)
    for seed in range(DRAW_COUNT):
        correct_row, injected_codes, incorrect_row = run_trial(seed)
        if correct_row.fails or not correct_row.same_fit:
            seeds["false failure"].append(seed)
        seeds[classify_outcome(injected_codes, incorrect_row)].append(seed)
    print(Counter({outcome: len(outcome_seeds) for outcome, outcome_seeds in seeds.items()}))
    assert {
        outcome: seeds[outcome] for outcome in ("false failure", "false pass", "incorrect code") if seeds[outcome]
    } == {}
    assert len(seeds["identified"]) >= 0.95 * DRAW_COUNT
