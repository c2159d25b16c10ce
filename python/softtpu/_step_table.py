"""The table of a search for the best step."""

import statistics
from collections.abc import Sequence

from softtpu._question import Question
from softtpu._ranking import USUAL_TOTAL, Row
from softtpu._reports import DOES_NOT_FIT, FITS, duration, size
from softtpu._tables import Plot, Point, Table, figure, leading_cells, percent, records, shown


def _figures(row: Row, question: Question, shows_idle: bool) -> dict[str, str]:
    over, under = (">", "<") if row.is_lower_bound else ("", "")
    own = {
        "program": row.program or "-",
        "HBM": shown(row.hbm, size),
        "limit": shown(row.hbm_limit, size),
        "step": shown(row.seconds, duration, over),
    }
    if shows_idle:
        own["idle"] = shown(row.idle, percent)
    if not question.unit:
        own["matrix use"] = shown(row.matrix_utilisation, percent)
        own["communication"] = shown(row.communication, percent)
        return own | {"verdict": row.verdict}
    own[f"{question.unit}/s"] = shown(row.throughput, figure, under)
    own["utilisation"] = shown(row.model_utilisation, percent)
    own["days"] = shown(row.days, figure, over)
    if question.prices:
        own["cost"] = shown(row.cost, figure, over)
    return own | {"verdict": row.verdict}


def _notes(rows: Sequence[Row], question: Question) -> list[str]:
    lines = ["Step times, and the temporaries in HBM, are estimates."]
    if question.unit:
        error = max((row.typical_error for row in rows), default=0)
        lines += [
            f"Days{' and cost' * bool(question.prices)} are for "
            f"{figure(question.total or USUAL_TOTAL)} {question.unit}. "
            "Utilisation leaves rematerialisation out.",
            f"Ranks go by {'cost' if question.prices else 'throughput'}. "
            f"Those with = are ties: they lie within their typical error, of up to {error:.0%}.",
        ]
    if causes := [row.idle_cause or "" for row in rows if row.is_limited_by_host]:
        lines.append(
            f"The host is the limit for {len(causes)} of {len(rows)}: the devices are idle between "
            f"steps, mostly for {statistics.mode(causes)}. The other figures leave that out; "
            "--host-speed tries a faster host."
        )
    return lines


def _plot(rows: Sequence[Row], cells: Sequence[dict[str, str]], question: Question) -> Plot:
    """Without prices, the cost is in chip-hours. Without work, both are those of a step."""
    points = []
    for row, own in zip(rows, cells, strict=True):
        if row.fit < DOES_NOT_FIT and row.seconds:
            chip_time = int(row.setting["chips"]) * (row.days * 24 if row.days else row.seconds)
            points.append(
                Point(row.days or row.seconds, row.cost or chip_time, row.fit == FITS, own)
            )
    time = "days" if question.unit else "seconds for a step"
    cost = "cost" if question.prices else "chip-hours" if question.unit else "chip-seconds"
    return Plot("Cost against time", time, cost, "too close to call", points)


def step_table(rows: Sequence[Row], question: Question) -> Table:
    shows_idle = any(row.is_limited_by_host for row in rows)
    cells = leading_cells(rows, question, is_ranked=bool(question.unit))
    for row, own in zip(rows, cells, strict=True):
        own |= _figures(row, question, shows_idle)
    facts = {
        "unit": question.unit or None,
        "total": (question.total or USUAL_TOTAL) if question.unit else None,
        "prices": question.prices,
    }
    plot = _plot(rows, cells, question)
    return Table(
        question.slices, cells, _notes(rows, question), records(rows, question), facts, plot
    )
