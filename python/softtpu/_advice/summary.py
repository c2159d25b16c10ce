"""What `softtpu advise` prints."""

from collections.abc import Iterator, Sequence

from softtpu._advice.plans import Advisor, Plan
from softtpu._advice.remedies import remedies
from softtpu._advice.search import LEAST_GAIN
from softtpu._reports import DOES_NOT_FIT, FITS, duration, size
from softtpu._terminal import aligned


def _why_it_wins(best: Plan, second: Plan) -> str:
    if second.price.fit > best.price.fit:
        return f"it {best.verdict}, and plan 2 needs {size(second.hbm)}."
    gain = second.seconds - best.seconds
    if gain < -0.02 * best.seconds:
        return "plan 2 splits the model over the network between slices, whose speed is a guess."
    if gain < LEAST_GAIN * best.seconds:
        return "plan 2 is as fast, within the model's error, and no simpler."
    waits = [duration(own.price.communication) for own in (best, second)]
    if second.price.communication - best.price.communication > gain / 2:
        return f"it waits {waits[0]} for collectives, and plan 2 waits {waits[1]}."
    if second.price.recomputed > best.price.recomputed:
        return f"to fit, plan 2 rematerialises {size(second.price.recomputed)} of values."
    work = [duration(own.seconds - own.price.communication) for own in (best, second)]
    return f"each device's own work takes {work[0]}, and in plan 2 it takes {work[1]}."


def _cells(plan: Plan) -> list[str]:
    likely = " to ".join(map(duration, plan.likely_seconds))
    times = duration(plan.seconds), likely, duration(plan.price.communication)
    return [plan.description, *times, size(plan.hbm), size(plan.price.hbm_limit), plan.verdict]


def _lines(advisor: Advisor, plans: Sequence[Plan]) -> Iterator[str]:
    best = plans[0]
    yield (
        f"The best of {advisor.search.count} shardings of {advisor.step.name} on "
        f"{advisor.slice_name}. Times and HBM are estimates, for each device.\n"
    )
    titles = "plan", "parallelism", "step", "likely", "collectives", "HBM", "limit", "verdict"
    yield from aligned(titles, *([str(at), *_cells(plan)] for at, plan in enumerate(plans, 1)))
    if best.price.fit < DOES_NOT_FIT and len(plans) > 1:
        yield f"\nPlan 1 wins: {_why_it_wins(best, plans[1])}"
    if best.price.fit > FITS:
        yield "\nNo sharding is sure to fit. What would help:"
        yield from (f"- {remedy}" for remedy in remedies(advisor, best.price))
    for number, plan in enumerate(plans, 1):
        if plan.price.fit < DOES_NOT_FIT or plan is best:
            yield f"\n# Plan {number}: {plan.description}\n{plan.code}"


def summary(advisor: Advisor, count: int) -> str:
    return "\n".join(_lines(advisor, advisor.plans(count)))
