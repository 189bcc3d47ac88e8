"""What a ranker reads. It is worked out once, in `fit`, and saved as it stands."""

from pydantic import BaseModel, ConfigDict

Route = tuple[int, ...]  # links, each followed up to its parent


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class End(_Record):
    """What a row leads to: another row, or the values of one of that row's columns."""

    route: Route = ()
    slot: int | None = None  # the first of the column's encoder

    def after(self, route: Route) -> "End":
        return End(route=(*route, *self.route), slot=self.slot)


class Trait(_Record):
    """Something that items can have in common: a column, a parent, or a row that a table of pairs joins them to."""

    table: int  # the items', or that of the pairs
    item: Route
    value: End


class Reading(_Record):
    """Which links and values a ranker's index holds."""

    table: int  # whose rows make the links
    items: int  # the table that is ranked
    item: Route
    entity: Route | None  # to the row whose history an example reads
    rows_ask: bool  # the examples are rows of that table, and not entities
    is_dated: bool
    delay: int = 0  # how long after its row a link is known
    contexts: tuple[End, ...] = ()  # from an example's own row
    traits: tuple[Trait, ...] = ()


class RankerPlan(_Record):
    reading: Reading
    half_lives: tuple[int, ...]
    # Each of these names a column by the first slot of its encoder.
    link_numbers: tuple[int, ...]
    item_columns: tuple[int, ...]
    asker_columns: tuple[End, ...]
    popular_links: int  # the newest links of all, from which popular candidates come
    popular_span: int  # how far back links count toward the popularity by which a ranking is padded
    popular_step: int  # that popularity is as of the last multiple of this, so that many examples share it
    quotas: dict[str, int]  # the candidates that each source may give
