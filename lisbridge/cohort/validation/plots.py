"""The pictures of a validation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from lisbridge.cohort.canvas import GREY, canvas, dots, drawn, legend_below, line, short
from lisbridge.cohort.estimates import Share
from lisbridge.cohort.validation.agreement import Agreement
from lisbridge.cohort.validation.learning import Step
from lisbridge.cohort.validation.performance import Ranking
from lisbridge.cohort.validation.survival import Survival


def percent_up(axes: Axes) -> None:
    axes.set_ylim(-0.02, 1.03)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y", color="#e8ebee")


def diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=GREY, lw=0.7)
    axes.xaxis.set_major_formatter(PercentFormatter(1))


def with_intervals(
    axes: Axes, across: Sequence[float], shares: Sequence[Share], name: str, number: int
) -> None:
    up = [each.value for each in shares]
    reach = [[s.value - s.low for s in shares], [s.high - s.value for s in shares]]
    look = line(number) | dots(number)
    axes.errorbar(across, up, reach, elinewidth=0.7, capsize=2, ms=5, label=short(name), **look)
    percent_up(axes)


@drawn
def roc(rankings: Sequence[Ranking]) -> Figure:
    figure, axes = canvas("False positives (1 − specificity)", "Sensitivity")
    for number, each in enumerate(rankings):
        axes.plot(
            each.false_positives, each.true_positives, label=short(each.label), **line(number)
        )
    diagonal(axes)
    percent_up(axes)
    return legend_below(figure)


@drawn
def calibration(rankings: Sequence[Ranking]) -> Figure:
    probability = all(each.brier is not None for each in rankings)
    figure, axes = canvas("Score for the class", "Cases that have the class")
    for number, each in enumerate(rankings):
        across, shares = [b.score for b in each.bins], [b.observed for b in each.bins]
        with_intervals(axes, across, shares, each.label, number)
    if probability:
        diagonal(axes)
    return legend_below(figure)


@drawn
def kaplan_meier(found: Survival) -> Figure:
    figure = Figure((9, 4.2 + 0.25 * len(found.curves)))
    axes, below = figure.subplots(2, sharex=True, height_ratios=[14, len(found.curves)])
    end = max(curve.times[-1] for curve in found.curves) or 1
    ticks = [t for t in MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(0, end) if 0 <= t <= end]
    for number, curve in enumerate(found.curves):
        look = line(number)
        axes.step(curve.times, curve.surviving, where="post", label=short(curve.group), **look)
        levels = np.take(curve.surviving, np.searchsorted(curve.times, curve.censored, "right") - 1)
        axes.plot(curve.censored, levels, "|", color=look["color"], ms=6, mew=0.5)
        for tick in ticks:
            at_risk = len(curve.followed) - np.searchsorted(curve.followed, tick)
            below.text(tick, number, str(at_risk), ha="center", va="center", fontsize=9)
    percent_up(axes)
    axes.set(xticks=ticks, xlim=(-0.04 * end, 1.02 * end), xlabel=f"Time ({short(found.time)})")
    axes.set_ylabel(f"Free of the event ({short(found.event)})")
    axes.tick_params(labelbottom=True)
    axes.legend(loc="lower left", handlelength=3)
    below.set_yticks(range(len(found.curves)), [short(c.group) for c in found.curves], fontsize=9)
    below.set_ylim(len(found.curves) - 0.5, -0.5)
    below.set_title("Still followed and free of the event", loc="left", fontsize=9)
    below.tick_params(left=False, bottom=False, labelbottom=False)
    below.spines[:].set_visible(False)
    return figure


@drawn
def differences(found: Agreement) -> Figure:
    first, second = np.array(found.scores).T
    up = f"Score: {found.sides[1]} − {found.sides[0]}"
    figure, axes = canvas("Mean of the two scores", up, (9, 3.4))
    axes.plot((first + second) / 2, second - first, ls="", mfc="none", ms=5, **dots(0))
    if limits := found.difference:
        for height, look in ((limits.value, "-"), (limits.low, "--"), (limits.high, "--")):
            axes.axhline(height, color=GREY, ls=look, lw=1)
    return figure


@drawn
def learning(steps: Sequence[Step]) -> Figure:
    figure, axes = canvas("Cases trained on", "Right, when held out", (9, 3.6))
    sizes = [step.cases for step in steps]
    with_intervals(axes, sizes, [step.right for step in steps], "of all cases", 0)
    if any(step.accuracy.of < step.right.of for step in steps):
        with_intervals(axes, sizes, [s.accuracy for s in steps], "of those given a class", 1)
    return legend_below(figure)
