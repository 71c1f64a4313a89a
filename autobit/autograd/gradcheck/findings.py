"""Putting a disagreement into words."""

from __future__ import annotations

import numpy as np

from autobit.autograd.gradcheck.causes import NOT_DETERMINISTIC, Cause, likely_cause
from autobit.autograd.gradcheck.evidence import Evidence
from autobit.autograd.gradcheck.linearization import Derive, Linearization, input_name
from autobit.autograd.gradcheck.referee import Referee
from autobit.autograd.gradcheck.report import GradcheckReport
from autobit.autograd.gradcheck.search import Mismatch, Search, Unrepeatable
from autobit.core.layout import Array


def caused_by(report: GradcheckReport, cause: Cause | None) -> GradcheckReport:
    report.cause, report.explanation, report.factor = cause or (None, "", None)
    return report


def raised(error: Exception, condition: str) -> GradcheckReport:
    first_line = f"{type(error).__name__}: {error}".splitlines()[0]
    return GradcheckReport(f"an exception was raised{condition}", details=(first_line,))


def disagreement(
    at: Linearization, problem: str, found: Array, expected: Array, *, of_values: bool = False
) -> GradcheckReport:
    """Two gradients, or two results, that should be the same. `problem` has a place for a name."""
    space = at.outputs if of_values else at.inputs
    differs = (found != expected) & ~(np.isnan(found) & np.isnan(expected))
    worst = int(np.where(differs, np.abs(found - expected), 0).argmax())
    key = space.key_of(worst)
    name, span = (at.output_name if of_values else input_name)(key), space.spans[key]
    values = f"{found[worst]:.8g} against {expected[worst]:.8g}"
    return GradcheckReport(
        problem.format(name),
        input=None if of_values else key,
        output=key if of_values else None,
        analytic=found[None, span],
        numeric=expected[None, span],
        worst=(0, worst - span.start),
        details=(
            f"Worst element: {'out' if of_values else 'grad'}{space.subscript(worst)}: {values}",
        ),
    )


def wrong_jacobian(
    derive: Derive, referee: Referee, condition: str = "", cause: Cause | None = None
) -> GradcheckReport | None:
    """Hold a derivative against finite differences. The cause is looked for unless it is given."""
    try:
        mismatch = Search(derive(referee.at), referee).run()
    except Unrepeatable as error:
        problem = "two calls on the same inputs differ in {}"
        report = disagreement(referee.at, problem, error.args[0], referee.at.center, of_values=True)
        return caused_by(report, NOT_DETERMINISTIC)
    if mismatch is None:
        return None
    evidence = Evidence(mismatch, derive, referee)
    return caused_by(_described(mismatch, evidence, condition), cause or likely_cause(evidence))


def _described(mismatch: Mismatch, evidence: Evidence, condition: str) -> GradcheckReport:
    referee, worst = evidence.referee, mismatch.worst
    at, settings, best = referee.at, referee.settings, referee.best
    output, input = at.outputs.key_of(worst.row), at.inputs.key_of(worst.column)
    if mismatch.whole is None:
        rows, columns = (
            evidence.down[evidence.rows].ravel(),
            evidence.across[evidence.columns].ravel(),
        )
        blocks = evidence.analytic, evidence.numeric, evidence.error
        analytic, numeric, error = (x.reshape(len(rows), -1).copy() for x in blocks)
        among = "sampled entries"
    else:
        rows, columns = evidence.down.ravel(), evidence.across.ravel()
        block = at.outputs.spans[output], at.inputs.spans[input]
        analytic, numeric = mismatch.whole[block].copy(), best.matrix[block].copy()
        error, among = best.resolution[rows, None] / best.steps[columns], "entries"
    place = int(np.searchsorted(rows, worst.row)), int(np.searchsorted(columns, worst.column))
    numeric[place], error[place] = worst.numeric, 0
    count = np.count_nonzero(settings.excess(analytic, numeric, error))
    details = [
        f"Worst element: d out{at.outputs.subscript(worst.row)} / "
        f"d in{at.inputs.subscript(worst.column)}: "
        f"analytic {worst.analytic:.8g}, numeric {worst.numeric:.8g}",
        f"{count} of {analytic.size} {among} {'is' if count == 1 else 'are'} off "
        f"(atol={settings.atol:g}, rtol={settings.rtol:g}).",
    ]
    if not np.isfinite(worst.numeric):
        details.append(
            "The function gives inf or nan at or beside this point, so finite differences prove "
            "nothing there; choose other inputs."
        )
    elif not evidence.output.requires_grad:
        details.append("That result does not require grad, although it depends on this input.")
    elif not analytic.any():
        details.append("The analytic side is zero in all of them.")
    return GradcheckReport(
        f"Jacobian mismatch for {at.output_name(output)} with respect to {input_name(input)}"
        + condition,
        input,
        output,
        analytic,
        numeric,
        rows - at.outputs.spans[output].start,
        columns - at.inputs.spans[input].start,
        place,
        tuple(details),
    )
