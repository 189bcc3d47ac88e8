"""What `evaluate` says of a ranking's arguments, and of the model that it is set against."""

import pytest
from kinds_of_ranking import KINDS

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")


def counted(notes):
    return {(note.kind, note.place, note.count) for note in notes}


@pytest.mark.parametrize("name", ["link", "window", "missing links"])
def test_a_key_in_among_that_names_no_item_is_counted(name):
    old, new = KINDS[name].tables
    notes = []
    KINDS[name].model.evaluate(new, among=[*old["products"]["product_id"], "none"], notes=notes)
    assert ("warning", "among", 1) in counted(notes)


def test_what_only_the_other_ranker_drops_is_counted():
    kind = KINDS["link"]
    old, new = kind.tables
    other = kind.fit(old | {"purchases": old["purchases"].drop("quantity")})
    notes = []
    kind.model.evaluate(new, against=other, notes=notes)
    assert ("dropped", "purchases, for the other model", 1) in counted(notes)
