"""Telling the user about how long a slow fit will take."""

import math
import time
from collections import deque
from collections.abc import Callable

from biomezoo.inference.diagnostics.convergence import (
    GOOD_ESS,
    WORST_ESS,
    WORST_PROBABILITY_ERROR,
    Convergence,
)
from biomezoo.inference.run.settings import Settings

_WORTH_SAYING_SECONDS = 60
_PACE_SECONDS = 20
# The first iterations of warm-up can take ten times as long as later ones.
_FIRST_PACE_SECONDS, _FIRST_PACE_IN_WARMUP_SECONDS = 3, 15
_REVISED_IF_OFF_BY = 2
_USUAL_DRAWS = 500
# The rule's limits apply to the worst quantities, and its R-hat asks for more than its ESS.
_MARGIN = 2


class Forecast:
    """Speaks once a fit looks like taking over a minute, and again if it proves far off."""

    def __init__(
        self,
        settings: Settings,
        say: Callable[[str], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._settings, self._say = settings, say
        self._clock, self._started = clock, clock()
        self._draws: float = settings.draws or settings.per_chain(_USUAL_DRAWS)
        self._marks: deque[tuple[float, int]] = deque()
        self._total_said = self._quiet_until = 0.0

    def checked(self, draws: int, convergence: Convergence) -> None:
        """Effective sample size grows in proportion to the draws."""
        shortfalls = (
            _MARGIN * GOOD_ESS / max(convergence.median_ess, 1),
            WORST_ESS / max(convergence.min_ess, 1),
            _MARGIN * (convergence.max_probability_error / WORST_PROBABILITY_ERROR) ** 2,
        )
        self._draws = draws * max([1.1, *filter(math.isfinite, shortfalls)])

    def reached(self, iteration: int) -> None:
        """The first call must follow compilation, whose time says nothing of the pace."""
        marks, settings, seconds = self._marks, self._settings, self._clock() - self._started
        if (done := iteration - settings.warmup) == 0:
            marks.clear()
        marks.append((seconds, iteration))
        while len(marks) > 2 and seconds - marks[1][0] >= _PACE_SECONDS:
            marks.popleft()
        span = seconds - marks[0][0]
        if span < (_FIRST_PACE_IN_WARMUP_SECONDS if done < 0 else _FIRST_PACE_SECONDS):
            return
        pace = span / (iteration - marks[0][1])
        left, at_most = (pace * (draws - done) for draws in (self._draws, settings.most_draws))
        left = min(left, at_most)
        total, said = seconds + left, self._total_said
        is_news = not said / _REVISED_IF_OFF_BY < total < said * _REVISED_IF_OFF_BY
        is_due = seconds >= self._quiet_until and (said or total > _WORTH_SAYING_SECONDS)
        if left > 0 and is_news and is_due:
            self._total_said, self._quiet_until = total, seconds + _WORTH_SAYING_SECONDS
            limit = f", or up to {duration(at_most)} if it is slow to converge"
            caveat = limit if at_most > _REVISED_IF_OFF_BY * left else ""
            self._say(f"Sampling will take about {duration(left)} more{caveat}.")


def duration(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 1.5 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(round(seconds, -1), 10):.0f} seconds"
