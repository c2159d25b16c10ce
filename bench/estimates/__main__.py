"""Scores the library's estimates on records of real TPUs, and fits its machine model to them."""

import argparse
import dataclasses
import json
import pathlib
import sys

from softtpu._library import library_path

from estimates.changes import print_changes
from estimates.collect import collect
from estimates.compiling import Estimate, estimate_all
from estimates.fit import fit
from estimates.groups import GROUPS
from estimates.halves import print_halves
from estimates.headlines import sweep_table, time_table, verdict_table, vmem_table
from estimates.omissions import print_omissions
from estimates.records import ROOT, Record, read_index
from estimates.scored import Scored
from estimates.summary import print_scores


def read_estimates(path: pathlib.Path) -> dict[str, Estimate]:
    return {key: Estimate(**fields) for key, fields in json.loads(path.read_text()).items()}


def records_of(groups: list[str]) -> list[Record]:
    records = [record for group in groups for record in read_index(group).values()]
    if not records:
        sys.exit("There are no records: collect them first.")
    return records


def scored(records: list[Record]) -> list[Scored]:
    kept = [record for record in records if record.path]
    return list(map(Scored, kept, estimate_all(kept)))


def score(groups: list[str], against: pathlib.Path | None, miss_count: int) -> None:
    latest = pathlib.Path(library_path()).with_name("estimates.json")
    previous = read_estimates(latest) if latest.exists() else {}
    earlier = read_estimates(against) if against else previous
    records = records_of(groups)
    rows = scored(records)
    estimates = previous | {row.record.key: row.estimate for row in rows}
    latest.write_text(json.dumps(estimates, default=dataclasses.asdict, indent=1))
    print_scores(rows, miss_count)
    print_halves(rows)
    print_omissions([record for record in records if record.left_out], rows)
    if uncollected := [group for group in groups if not read_index(group)]:
        print(f"- Not collected: {', '.join(uncollected)}")
    print_changes(rows, earlier)


def check_manual(groups: list[str]) -> None:
    """Exits with an error unless the manual has each line that these groups' test records give."""
    rows = scored([record for record in records_of(groups) if record.use == "test"])
    pages = {
        "README.md": time_table,
        "docs/memory.md": verdict_table,
        "docs/kernel-reference.md": vmem_table,
        "docs/kernels.md": sweep_table,
    }
    untrue = [
        f"{page} should say: {line}"
        for page, table in pages.items()
        for line in table(rows)
        if line not in (ROOT / page).read_text().splitlines()
    ]
    untrue += [f"{row.record.key}: {row.error}" for row in rows if row.error]
    if untrue:
        sys.exit("\n".join(untrue))
    print(f"The manual's figures hold for {len(rows)} records.")


def main() -> None:
    parser = argparse.ArgumentParser("bench/estimates/run.sh", description=__doc__)
    parser.add_argument("phase", choices=["collect", "score", "fit", "check"])
    parser.add_argument("groups", nargs="*", help=f"or their first letters: {', '.join(GROUPS)}")
    parser.add_argument("--sample", type=int, default=15, help="to collect of each op and chip")
    parser.add_argument("--misses", type=int, default=16, help="how many of the largest to list")
    parser.add_argument("--steps", type=int, default=3, help="of the fit; 0 fits only the ranges")
    parser.add_argument(
        "--against", type=pathlib.Path, help="a copy of an earlier run's build/estimates.json"
    )
    options = parser.parse_intermixed_args()
    for wanted in options.groups:
        if not any(group.startswith(wanted) for group in GROUPS):
            parser.error(f"There is no group {wanted}. There are {', '.join(GROUPS)}.")
    groups = [group for group in GROUPS if group.startswith(tuple(options.groups) or "")]
    if options.phase == "score":
        score(groups, options.against, options.misses)
    elif options.phase == "fit":
        fit([record for record in records_of(groups) if record.use == "fit"], options.steps)
    elif options.phase == "check":
        check_manual(groups)
    else:
        for group in groups:
            collect(group, options.sample)


if __name__ == "__main__":
    main()
