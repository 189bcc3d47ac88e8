"""A ranker's fit from start to finish."""

from dataclasses import replace

import numpy as np

from propsage import evaluation, tasks
from propsage.bundle import (
    Audit,
    Baseline,
    Bundle,
    Evaluation,
    NodeState,
    Report,
    Study,
    TreeRun,
    describe_ranker,
)
from propsage.cluster import Cluster
from propsage.errors import DataError, Note, worst_first
from propsage.evaluation import rankings as judging
from propsage.evaluation.ranking_reasons import find_effects
from propsage.progress import Watcher
from propsage.ranking import Draw, Split
from propsage.sampling import Examples
from propsage.training import sharing
from propsage.training.audit import NEARLY_PERFECT
from propsage.training.calibration import calibrate
from propsage.training.job import Job
from propsage.training.needs import check_needs
from propsage.training.ranker_examples import prepare
from propsage.training.ranker_pairs import Pairs, Sampling, plan_sampling, search_for, whole_shortlist, with_quotas
from propsage.training.ranker_trees import choose_recipe
from propsage.trees import Trees, check_lightgbm, lightgbm_started
from propsage.trees.trainer import Booster

_EXAMPLES = 40_000  # that are drawn at medium effort
_FEWEST_NEW = 30  # validation examples of new entities, for their figure to be measured and not estimated
_ESTIMATED_ON = 1000
_STUDIED_PAIRS = 2000
_SPLITS = {"time": "by time, with the newest held out", "random": "at random, with the links to be found hidden"}


def fit_ranker(job: Job, notes: list[Note], watcher: Watcher) -> tuple[Bundle, Report]:
    """Fit a model that ranks, and report on it."""
    with lightgbm_started(), job.cluster.kept_open():
        check_needs(job, watcher)
        watcher.stage("Building the graph")
        scale = job.settings.effort_scale
        draw = Draw(most=round(_EXAMPLES * scale), validation=job.settings.settings.validation, seed=job.seed)
        bundle, split = prepare(job, draw, notes)
        for note in dict.fromkeys(notes):
            if note.kind == "warning":
                watcher.warn(note)
        check_lightgbm()

        watcher.stage("Finding candidates")
        bundle, candidates = with_quotas(bundle, split, draw)
        sampling, split = plan_sampling(bundle, split, draw, candidates, scale)
        cluster = sharing.for_rows(job.cluster, candidates * sum(map(len, split.training)))
        training = sampling.pairs(bundle, split.training, cluster, forgetting=True)
        held = sampling.pairs(bundle, [split.validation], cluster, forgetting=False)
        if not training.labels.any():
            place = bundle.description.question.place
            raise DataError(
                f"{place} has no link that could have been foreseen: each is to an item that was not there."
            )

        watcher.stage("Training trees")
        recipe = choose_recipe(job, training)
        booster = recipe.train(training, held).result()
        validated = _with_trees(bundle, booster, held, sampling)
        refitting = None
        if job.settings.settings.refit and split.method == "time":
            later = sampling.pairs(bundle, [split.gap] if split.gap else [], cluster, forgetting=True)
            refitting = recipe.retrain(Pairs.join([training, later, held]), booster)
        del training

        watcher.stage("Ranking for held-out examples")
        search = search_for(bundle, split.validation)
        outcome = judging.rank_all(validated, search, split.validation, whole_shortlist(bundle), cluster)
        validation = judging.assess(validated, search, outcome)
        study = _study(validated, held) if len(held.labels) else None
        audit = _audit(job, validated, split, validation, study)
        final = validated if refitting is None else _refitted(validated, refitting.result(), split)
    watcher.stage("Writing the report")
    return _reported(job, final, split, outcome, validation, audit, study, notes, refitted=refitting is not None)


def _with_trees(bundle: Bundle, booster: Booster, held: Pairs, sampling: Sampling) -> Bundle:
    """The model with its trees, and with their outputs scaled to be chances on the validation examples."""
    trees = Trees(share=1, columns=tuple(range(held.features.shape[1])), boosters=((booster.text,),))
    weights = np.where(held.labels > 0, 1, 1 / sampling.negatives).astype(np.float32)
    prior = float(held.labels.sum() / max(weights.sum(), 1))
    task = replace(bundle.description.task, prior=(prior,), shift=float(np.log(sampling.negatives)))
    if bundle.description.settings.calibrate and held.labels.any():
        outputs = trees.outputs(held.features) + task.shift
        fitted = calibrate(tasks.Task(kind="binary", prior=(0.0,)), outputs, held.labels[:, None], weights)
        task = replace(task, slope=fitted.slope, shift=fitted.slope * task.shift + fitted.shift)
    return replace(bundle, trees=trees, description=replace(bundle.description, task=task))


def _refitted(bundle: Bundle, booster: Booster, split: Split) -> Bundle:
    assert bundle.trees is not None
    description = replace(bundle.description, cutoff=int(split.validation.examples.times.max()))
    return replace(bundle, description=description, trees=replace(bundle.trees, boosters=((booster.text,),)))


def _audit(job: Job, bundle: Bundle, split: Split, validation: Evaluation, study: Study | None) -> Audit:
    """With too few new entities to judge by, some validation examples are ranked as if they had no history."""
    assert validation.ranking is not None
    audit = Audit(
        split=split.method,
        gap_rows=len(split.gap or ()),
        doubt=None,
        near_perfect=(),
        new_entities={},
        hidden=job.problem.hidden,
    )
    if study and (tasks.headline(validation.metrics)[1] or 0) >= NEARLY_PERFECT:
        audit = replace(audit, near_perfect=tuple(study.reasons)[:2])
    column = judging.entity_column(bundle)
    if column is None or not bundle.description.settings.audit:
        return audit
    count = next((part.rows for part in validation.slices if part.name == judging.NEW_ENTITIES), 0)
    if count >= _FEWEST_NEW:
        metrics = validation.ranking.parts[judging.NEW_ENTITIES]
        return replace(audit, new_entities={column: metrics}, new_entity_rows={column: count})
    linked = split.validation.take(np.arange(0, len(split.validation), -(-len(split.validation) // _ESTIMATED_ON)))
    search = replace(search_for(bundle, linked), has_history=False)
    items = judging.rank_all(bundle, search, linked, whole_shortlist(bundle), Cluster()).items
    metrics = judging.mean_metrics(describe_ranker(bundle).question.headline, judging.measure(linked, items))
    return replace(audit, new_entities={column: metrics}, new_entity_rows={column: len(linked)}, estimated=(column,))


def _study(bundle: Bundle, held: Pairs) -> Study:
    """The mean size of each reason's effect on the scores of validation pairs."""
    effects = find_effects(bundle, held.features[:: -(-len(held.labels) // _STUDIED_PAIRS)])
    sizes = np.abs(effects.values).mean(0).tolist()

    def totals(names: list[str]) -> dict[str, float]:
        summed: dict[str, float] = {}
        for name, size in zip(names, sizes, strict=True):
            summed[name] = summed.get(name, 0) + size
        return dict(sorted(summed.items(), key=lambda named: -named[1]))

    return Study(
        own_columns=None,
        precision_recall=(),
        calibration=(),
        tables=totals([topic.place.rpartition(".")[0] for topic in effects.topics]),
        columns=totals([topic.place for topic in effects.topics]),
        reasons=totals([topic.text for topic in effects.topics]),
    )


def _reported(
    job: Job,
    bundle: Bundle,
    split: Split,
    outcome: judging.Outcome,
    validation: Evaluation,
    audit: Audit,
    study: Study | None,
    notes: list[Note],
    *,
    refitted: bool,
) -> tuple[Bundle, Report]:
    """The model with its drift checks, which are of columns and links alone, and its report."""
    description = bundle.description
    question = describe_ranker(bundle).question
    graph = bundle.graph
    parts = ((one.examples.nodes, one.examples.times) for one in (*split.training, split.validation))
    examples = Examples(*map(np.concatenate, zip(*parts, strict=True)))
    asked = question.as_asked(bundle.remembered, examples)
    profile = evaluation.fit_profile(description, asked.graph, asked.examples, np.empty((0, 1)))
    bundle = replace(bundle, profile=profile, baseline=Baseline(outputs=()))  # reasons start from the trees' own mean
    held = asked.examples.take(slice(-len(split.validation), None))
    assert bundle.trees is not None
    sizes = zip(graph.layout.tables, graph.count_rows().tolist(), strict=True)
    return bundle, Report(
        target=question.text or question.place,
        question=job.problem.statement,
        task=description.task.kind,
        audit=audit,
        mode=description.settings.mode,
        split=_SPLITS[split.method],
        cutoff=None if description.cutoff is None else description.spell_time(description.cutoff),
        training_rows=sum(map(len, split.training)),
        parts={
            "training": evaluation.describe_part(description, examples.take(slice(-len(split.validation))), None),
            "validation": evaluation.describe_part(description, split.validation.examples, None),
        },
        validation=validation,
        study=study,
        node_state=NodeState(kept=()),
        usual=evaluation.drift_reference(replace(bundle, graph=asked.graph), held, outcome.best_scores[:, None]),
        test=None,
        folds=(),
        threshold=None,
        nodes={table.name: size for table, size in sizes if size},
        edges=graph.count_edges(),
        parameters=0,
        networks=(),
        trees=TreeRun(1, len(bundle.trees.columns), tasks.headline(validation.metrics)[1]),
        refitted=refitted,
        notes=tuple(worst_first(notes)),
    )
