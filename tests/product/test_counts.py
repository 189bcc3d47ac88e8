"""Summaries that are learned from training labels, and neighbourhoods, against slow and obvious versions."""

import json
import shutil
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

import propsage
from propsage.graph import Graph
from propsage.sampling import Examples
from propsage.training import describe
from propsage.trees import FAMILIES, Summarizer, Training, fit_start, plan_summaries, ridge
from propsage.trees.folds import FOLDS, folds_of
from propsage.trees.hub_scores import HubScores
from propsage.trees.label_counts import LabelCounts
from propsage.trees.neighborhoods import Neighborhoods
from propsage.trees.word_scores import WordScores

pytestmark = pytest.mark.filterwarnings("ignore::propsage.PropsageWarning")

LEARNED = LabelCounts, HubScores, WordScores
QUICK = {"width": 8, "max_epochs": 1, "blend": False, "study": False, "audit": False, "partitions": 1}
START = datetime(2024, 1, 1)
SHARED = "training rows that share it"


def make_club(count=600, *, dated=False, seed=0):
    """Members with a town, a club and some words, who have seen films and have friends. Their label is random."""
    rng = np.random.default_rng(seed)

    def keys(prefix, values, size):
        return [f"{prefix}{number}" for number in rng.integers(values, size=size)]

    members = pl.DataFrame(
        {
            "member_id": [f"m{number}" for number in range(count)],
            "town": keys("t", count // 8, count),
            "club_id": keys("c", count // 3, count),
            "age": pl.Series(rng.normal(40, 10, count)).scatter(range(0, count, 9), None),
            "about": [" ".join(keys("w", 200, 12)) for _ in range(count)],
            "left": rng.random(count) < 0.3,
        }
    )
    if dated:
        members = members.with_columns(joined_at=pl.Series([START + timedelta(hours=hour) for hour in range(count)]))
    friends = pl.DataFrame({"one": keys("m", count, 2 * count), "other": keys("m", count, 2 * count)})
    return {
        "members": members,
        "clubs": pl.DataFrame(
            {"club_id": [f"c{number}" for number in range(count // 3)], "sport": keys("s", count // 8, count // 3)}
        ),
        "seen": pl.DataFrame({"member_id": keys("m", count, 6 * count), "film_id": keys("f", 80, 6 * count)}),
        "friends": friends.filter(pl.col("one") != pl.col("other")),
    }


SCHEMA = {
    "tables": {
        "members": {"key": "member_id", "columns": {"town": "category", "about": "text"}},
        "clubs": {"key": "club_id", "columns": {"sport": "category"}},
        "seen": {"links": {"member_id": "members", "film_id": "films"}},
        "friends": {"links": {"one": "members", "other": "members"}},
    }
}


class _PlannedError(Exception):
    """Ends a fit once its summaries are about to be planned."""


@dataclass(frozen=True, eq=False)
class Planned:
    """The start of a fit. Every member is an example, in the frame's order."""

    members: pl.DataFrame  # with each one's fold, and whether it is a training row
    training: Training
    examples: Examples
    summarizer: Summarizer
    graph: Graph

    def summaries(self, graph=None, summarizer=None):
        summarizer = summarizer or self.summarizer
        values = summarizer.summarize(graph or self.graph, self.examples)
        return dict(zip(summarizer.names, values.T, strict=True))

    def only(self, *kinds):
        families = tuple(family for family in self.summarizer.families if isinstance(family, kinds))
        return replace(self.summarizer, families=families)


def training_of(tables, target=None, settings=None, **options):
    with patch.object(describe, "plan_summaries", side_effect=_PlannedError) as planner, pytest.raises(_PlannedError):
        propsage.fit(tables, target, schema=SCHEMA, settings=QUICK | (settings or {}), **options)
    return planner.call_args.args[0]


def plan(tables, settings=None, **options):
    training = training_of(tables, "members.left", settings, **options)
    context = training.context
    summarizer = Summarizer(context, plan_summaries(training, FAMILIES))
    graph = summarizer.attach(training.graph, training.examples, training.truth)
    nodes = np.flatnonzero(graph.base.table == context.visibility.table).astype(np.int32)
    times = graph.base.time[nodes] if context.encoding.dated else np.full(len(nodes), training.examples.times[0])
    examples = Examples(nodes, times)
    members = tables["members"].with_columns(
        fold=folds_of(context, graph, examples), trains=np.isin(nodes, training.examples.nodes)
    )
    return Planned(members, training, examples, summarizer, graph)


@cache
def planned(name):
    options = {"label_delay": "3d"} if name == "delayed" else {}
    return plan(make_club(dated=name != "undated"), **options)


def friends_of(tables):
    pairs = tables["friends"].rows()
    return {
        member: [other for one, other in pairs if one == member] + [one for one, other in pairs if other == member]
        for member in tables["members"]["member_id"]
    }


def smoothed(labels, prior):
    return (labels.sum() + 2 * prior) / (len(labels) + 2)


def auroc(scores, labels):
    return scipy.stats.mannwhitneyu(scores[labels], scores[~labels]).statistic / labels.sum() / (~labels).sum()


def test_undated_counts_are_of_the_training_labels_in_other_folds():
    tables = make_club()
    case = planned("undated")
    got = case.summaries()
    members = case.members.join(tables["clubs"], "club_id", maintain_order="left")
    prior = members.filter("trains")["left"].mean()
    friends = friends_of(tables)
    for place in range(0, members.height, 25):
        row = members.row(place, named=True)
        others = members.filter("trains", pl.col("fold") != row["fold"])
        seen = others.join(tables["seen"].unique(), "member_id")
        films = tables["seen"].filter(member_id=row["member_id"])["film_id"].unique()
        by_film = [seen.filter(film_id=film)["left"] for film in films]
        means = [smoothed(labels, prior) for labels in by_film]
        known_friends = others.filter(pl.col("member_id").is_in(friends[row["member_id"]]))["left"]
        wanted = {
            f"town, {SHARED}: count": others.filter(town=row["town"]).height,
            f"town, {SHARED}: mean left": smoothed(others.filter(town=row["town"])["left"], prior),
            f"club_id > sport, {SHARED}: mean left": smoothed(others.filter(sport=row["sport"])["left"], prior),
            f"seen.member_id > films, {SHARED}: mean left": smoothed(pl.concat(by_film), prior),
            f"seen.member_id > films, {SHARED}: mean of means left": np.mean(means),
            f"seen.member_id > films, {SHARED}: least mean left": min(means),
            f"seen.member_id > films, {SHARED}: greatest mean left": max(means),
            "friends > members, those in training: mean left": smoothed(known_friends, prior),
            "friends > members, those in training: count": len(known_friends),
        }
        assert {name: got[name][place] for name in wanted} == pytest.approx(wanted, rel=1e-5)


@pytest.mark.parametrize(("name", "delay"), [("dated", timedelta()), ("delayed", timedelta(days=3))])
def test_dated_counts_are_of_the_periods_whose_labels_were_all_known(name, delay):
    case = planned(name)
    got = case.summaries()
    members = case.members.join(make_club(dated=True)["clubs"], "club_id", maintain_order="left")
    prior = members.filter("trains")["left"].mean()
    (counts,) = case.only(LabelCounts).families
    ends = pl.Series(counts.period_ends).cast(pl.Datetime("us"))
    assert ends.max() == members.filter("trains")["joined_at"].max() + delay + timedelta(microseconds=1)
    for place in range(0, members.height, 13):
        row = members.row(place, named=True)
        end = ends.filter(ends <= row["joined_at"]).max() or START
        is_known = pl.col("joined_at") + delay < end
        labels = members.filter("trains", is_known, pl.col("fold") != row["fold"], sport=row["sport"])["left"]
        assert got[f"club_id > sport, {SHARED}: count"][place] == len(labels)
        assert got[f"club_id > sport, {SHARED}: mean left"][place] == pytest.approx(smoothed(labels, prior))


@pytest.mark.parametrize("kind", ["number", "classes"])
def test_numbers_and_classes_are_counted_too(kind):
    tables = make_club(300)
    labels = np.random.default_rng(0).normal(size=300)
    labels = labels if kind == "number" else np.array(["a", "b", "c"])[np.digitize(labels, [-0.5, 0.5])]
    case = plan(tables | {"members": tables["members"].with_columns(left=labels)})
    truth = np.zeros((300, case.training.truth.shape[1]))
    truth[np.searchsorted(case.examples.nodes, case.training.examples.nodes)] = case.training.truth
    got = case.summaries()
    for place, row in enumerate(case.members.head(30).rows(named=True)):
        shares = case.members.select(
            pl.col("trains") & (pl.col("fold") != row["fold"]) & (pl.col("town") == row["town"])
        )
        for output, name in enumerate(case.training.context.outputs):
            wanted = smoothed(truth[shares.to_series(), output], case.training.truth[:, output].mean())
            assert got[f"town, {SHARED}: mean {name}"][place] == pytest.approx(wanted, abs=1e-6)


def test_ridge_agrees_with_the_normal_equations_on_the_other_folds():
    rng = np.random.default_rng(0)
    inputs = (rng.random((200, 30)) < 0.2) / 2
    truth = inputs @ rng.normal(size=(30, 2)) + rng.normal(size=(200, 2)) + 5
    folds = rng.integers(FOLDS, size=200)
    got = ridge.fit_folds(scipy.sparse.csr_array(inputs), truth, folds, 3.0)
    for fold in range(FOLDS):
        centred = inputs[folds != fold] - inputs[folds != fold].mean(0)
        wanted = np.linalg.solve(centred.T @ centred + 3 * np.eye(30), centred.T @ truth[folds != fold])
        assert_allclose(got[:, fold], wanted, atol=0.02)


def test_neighborhoods_are_what_their_names_say():
    tables = make_club()
    got = planned("undated").summaries()
    ages = dict(tables["members"].select("member_id", pl.col("age").fill_null(np.nan)).rows())
    friends = friends_of(tables)
    films_seen = dict(tables["seen"]["member_id"].value_counts().rows())
    checked = 0
    for place, member in enumerate(tables["members"]["member_id"][:60]):
        near = np.array([ages[friend] for friend in friends[member]])
        further = [[ages[other] for other in friends[friend]] for friend in friends[member]]
        if np.isnan(near).all() or any(np.isnan(some).all() for some in further):
            continue
        inverse = np.array([1 / (1 + len(friends[friend]) + films_seen.get(friend, 0)) for friend in friends[member]])
        present = ~np.isnan(near)
        wanted = {
            "friends > members, all: count": len(near),
            "friends > members, all: mean age": np.nanmean(near),
            "friends > members, all: spread of age": np.nanstd(near),
            "friends > members, all: own less the mean age": ages[member] - np.nanmean(near),
            "friends > members, all: mean by inverse degree of age": np.average(
                near[present], weights=inverse[present]
            ),
            "friends > members, all: total inverse degree": inverse.sum(),
            "friends > members > friends > members, all: mean age": np.mean([np.nanmean(some) for some in further]),
        }
        assert {name: got[name][place] for name in wanted} == pytest.approx(wanted, abs=1e-4, nan_ok=True)
        checked += 1
    assert checked > 30


@pytest.mark.parametrize("name", ["undated", "dated", "delayed"])
def test_a_folds_labels_reach_every_other_fold_and_never_its_own(name):
    case = planned(name)
    training = case.training
    learned = case.only(*LEARNED)
    is_flipped = folds_of(training.context, case.graph, training.examples) == 3
    truth = np.where(is_flipped[:, None], 1 - training.truth, training.truth)
    refitted = learned.refitted(case.graph, training.examples, truth)
    after = case.summaries(refitted.attach(case.graph, training.examples, truth), refitted)
    is_own = (case.members["fold"] == 3).to_numpy()
    for column, before in case.summaries(summarizer=learned).items():
        assert_array_equal(after[column][is_own], before[is_own])
        assert np.array_equal(after[column], before, equal_nan=True) == column.endswith("count"), column


def test_random_labels_cannot_be_told_from_the_summaries_of_training_or_validation_rows():
    case = plan(make_club(4000))
    labels = case.members["left"].to_numpy()
    trains = case.members["trains"].to_numpy()
    for name, values in case.summaries(summarizer=case.only(*LEARNED)).items():
        for rows, margin in ((trains, 0.05), (~trains, 0.08)):
            assert auroc(np.nan_to_num(values[rows]), labels[rows]) == pytest.approx(0.5, abs=margin), name


def test_a_label_that_films_or_words_cause_is_found():
    tables = make_club(1500)
    liked = tables["seen"].filter(pl.col("film_id").str.contains("^f.$"))["member_id"].implode()
    causes = {
        "all shared hubs: linear score of left": pl.col("member_id").is_in(liked),
        "members.about: linear score of left": pl.col("about").str.contains(r"w\d\b"),
    }
    for name, cause in causes.items():
        case = plan(tables | {"members": tables["members"].with_columns(left=cause)})
        held = ~case.members["trains"].to_numpy()
        assert auroc(case.summaries()[name][held], case.members["left"].to_numpy()[held]) > 0.95


@pytest.mark.parametrize("name", ["undated", "dated"])
def test_row_order_batch_overlay_and_storage_change_no_bit(name):
    case = planned(name)
    mine = case.only(Neighborhoods, *LEARNED)
    wanted = mine.summarize(case.graph, case.examples)
    backwards = plan({table: frame.reverse() for table, frame in make_club(dated=name == "dated").items()})
    assert_array_equal(
        backwards.only(Neighborhoods, *LEARNED).summarize(backwards.graph, backwards.examples)[::-1], wanted
    )
    alone = [mine.summarize(case.graph, one) for one in case.examples.take(slice(0, None, 60)).in_groups(1)]
    assert_array_equal(np.concatenate(alone), wanted[::60])
    nodes = np.arange(0, len(case.graph), 3, dtype=np.int32)
    assert_array_equal(
        mine.summarize(case.graph.with_rows(nodes, case.graph.reader(nodes).rows()), case.examples), wanted
    )
    families = tuple(family.restored(json.loads(json.dumps(family.stored()))) for family in mine.families)
    assert families == mine.families
    columns = range(1, wanted.shape[1], 4)
    assert_array_equal(mine.only(columns).summarize(case.graph, case.examples), wanted[:, columns])


def test_plans_do_not_grow_with_rows():
    small, large = (case.only(Neighborhoods, *LEARNED) for case in (planned("undated"), plan(make_club(2400))))
    for one, other in zip(small.families, large.families, strict=True):
        assert len(json.dumps(other.stored())) < 1.2 * len(json.dumps(one.stored()))


def test_with_labels_off_no_neighbours_label_is_read():
    case = plan(make_club(200), {"labels": False})
    assert not case.only(LabelCounts, HubScores).families
    assert not len(case.graph.base["counts"].slots)


def test_ignored_relations_are_not_read():
    case = planned("undated")
    context = case.training.context
    layout = context.layout
    seen = tuple(np.flatnonzero(layout.owner_of == layout.numbers["seen"]))
    context = replace(context, visibility=replace(context.visibility, ignored=seen))
    got = case.summaries(summarizer=replace(case.summarizer, context=context))
    assert list(got) == case.summarizer.names
    assert not got[f"seen.member_id > films, {SHARED}: count"].any()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A model of dated members with no label delay. One member is alone in a town."""
    tables = make_club(dated=True)
    tables["members"][0, "town"] = "Lonely"
    folder = tmp_path_factory.mktemp("counts") / "model"
    propsage.fit(tables, "members.left", schema=SCHEMA, settings=QUICK | {"refit": False}).save(folder)
    later = make_club(300, dated=True, seed=1)["members"].with_columns(
        pl.col("member_id") + "new", pl.col("joined_at") + timedelta(days=30)
    )
    return folder, tables, later


def test_later_labels_and_rows_sent_again_change_no_count(saved):
    folder, tables, later = saved
    model = propsage.load(folder)
    wanted = model.embed({"members": later}, summaries=True)
    assert wanted[f"club_id > sport, {SHARED}: count"].sum() > 0
    again = tables | {"members": pl.concat([tables["members"], later]).with_columns(~pl.col("left"))}
    assert model.embed(again, at=later.select("member_id"), summaries=True).equals(wanted)


def test_unknown_keys_get_the_prior(saved):
    folder, _, later = saved
    stranger = later.head(1).with_columns(town=pl.lit("Nowhere"), club_id=pl.lit("none"), about=pl.lit(None, pl.String))
    (got,) = propsage.load(folder).embed({"members": stranger}, summaries=True).rows(named=True)
    assert got[f"town, {SHARED}: count"] == 0
    assert got[f"town, {SHARED}: mean left"] == pytest.approx(0.3, abs=0.1)
    assert got["members.about: linear score of left"] == 0


def test_erasing_a_row_forgets_the_counts_of_a_value_that_only_it_had(saved, tmp_path):
    folder = shutil.copytree(saved[0], tmp_path / "model")
    lonely = saved[1]["members"].head(1)
    graph = propsage.load(folder)._bundle.graph
    (link,) = (number for number, link in enumerate(graph.layout.links) if link.columns == ("town",))
    links = graph.base.links
    town = links.values[links.slots == link][:1]
    assert graph.reader(town).get("counts").lengths.all()
    with propsage.Live(folder) as live:
        assert live.remove({"members": lonely.select("member_id")}).erased
        assert not live.state.graph.reader(town).get("counts").lengths.any()
    erased = propsage.load(folder)._bundle.graph
    assert not erased.reader(town).get("counts").lengths.any()
    assert erased.find(graph.base.digest[town]) == -1


def test_examples_about_one_row_at_several_times_never_read_each_others_labels():
    tables = make_club(400)
    members = tables["members"]
    weeks = pl.DataFrame({"date": [START + timedelta(weeks=week) for week in range(6)]})
    labels = members.select("member_id", label="left").join(weeks, how="cross")
    training = training_of(tables | {"members": members.drop("left")}, labels=labels)
    summarizer = Summarizer(training.context, (LabelCounts.plan(training), WordScores.plan(training)))
    graph = summarizer.attach(training.graph, training.examples, training.truth)
    got = dict(zip(summarizer.names, summarizer.summarize(graph, training.examples).T, strict=True))
    assert not got[f"member_id, {SHARED}: count"].any()
    assert got[f"member_id > town, {SHARED}: count"].any()
    scores = got["member_id.about: linear score of label"]
    assert scores.std() > 0
    assert auroc(scores, training.truth[:, 0] > 0) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize("exclusive", [False, True])
def test_a_start_recovers_the_logits_and_takes_no_score_backwards(exclusive):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(500, 7))
    logits = 2 * inputs[:, 1:4] + [0.5, 0, -0.5]
    inputs[:, 4:] -= logits
    chances = scipy.special.softmax(logits, 1) if exclusive else scipy.special.expit(logits)
    start = fit_start(inputs, np.array([[1, 2, 3], [4, 5, 6]]), chances, np.ones(500), exclusive=exclusive)
    assert_allclose(start.logits(inputs), logits, atol=0.05)
    assert fit_start(inputs, np.array([[4, 5, 6]]), chances, np.ones(500), exclusive=exclusive).slopes == (0,)


@pytest.mark.parametrize("kind", ["yes or no", "classes", "lists"])
def test_trees_start_from_the_word_score_and_keep_it_when_saved(kind, tmp_path):
    members = make_club(1200)["members"].select("member_id", "about")
    low = pl.col("about").str.count_matches(r"w\d\d?\b")
    label = {
        "yes or no": low > 6,
        "classes": pl.when(low > 7).then(pl.lit("a")).when(low > 4).then(pl.lit("b")).otherwise(pl.lit("c")),
        "lists": pl.concat_list(
            pl.when(low > 6).then(pl.lit("a")), pl.when(low < 6).then(pl.lit("b"))
        ).list.drop_nulls(),
    }[kind]
    members = members.with_columns(left=label)
    schema = {"tables": {"members": {"key": "member_id", "columns": {"about": "text"}}}}
    with patch("propsage.training.boosting._MOST_ROUNDS", 3):
        model = propsage.fit({"members": members.head(1000)}, "members.left", schema=schema, settings=QUICK)
    later = {"members": members.tail(200)}
    assert (model.predict(later)["prediction"] == later["members"]["left"]).mean() > 0.6
    model.save(tmp_path / "model")
    assert propsage.load(tmp_path / "model").predict(later).equals(model.predict(later))


def test_the_order_of_two_words_is_learned():
    """Every text has the same words. Only which of them follows "not" tells the label."""
    generator = np.random.default_rng(0)
    is_unhappy = generator.random(600) < 0.4
    fillers = [" ".join(generator.choice(list("abcdefgh"), 5)) for _ in is_unhappy]
    verdicts = np.where(is_unhappy, "cheap and not good", "good and not cheap")
    texts = [
        f"{filler} it is {verdict} {number}"
        for number, (filler, verdict) in enumerate(zip(fillers, verdicts, strict=True))
    ]
    reviews = pl.DataFrame({"review_id": range(600), "body": texts, "unhappy": is_unhappy})
    settings = {"max_epochs": 1, "blend": False, "twins": 0, "study": False, "audit": False}
    schema = {"tables": {"reviews": {"columns": {"body": "text"}}}}
    model = propsage.fit({"reviews": reviews}, "reviews.unhappy", schema=schema, settings=settings)
    assert model.report.trees.score > 0.99
    new = pl.DataFrame({"review_id": [1000, 1001], "body": ["Cheap, not good!", "Good, not cheap!"]})
    assert model.predict({"reviews": new})["prediction"].to_list() == [True, False]
