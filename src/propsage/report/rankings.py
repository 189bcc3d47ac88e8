"""What is said of a ranking beside its metrics."""

from typing import TYPE_CHECKING

from propsage.errors import plural

if TYPE_CHECKING:
    from propsage.bundle import RankingFigures


def figure_lines(figures: "RankingFigures") -> list[str]:
    """What the metrics are of, how good the candidates were, and how varied the answers."""
    again = ', and "the same again" puts an entity\'s own items before those' if figures.again else ""
    return [
        f"The metrics are of the top {figures.top:,}. The baseline ranks by popularity{again}.",
        f"Of {plural(figures.links, 'link')} to be found, {figures.candidate_recall:.1%} had their item among the "
        f"candidates, of which an example has {figures.candidates:,.0f} on average.",
        f"{figures.coverage:.1%} of all items are in some ranking.",
    ]
