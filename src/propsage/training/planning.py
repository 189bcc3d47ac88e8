"""The one place where a fit's settings are resolved: the user's, a preset's, and what follows from the data."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from propsage.config import Settings
from propsage.errors import Note, SettingError, argument
from propsage.training.dataset import Dataset
from propsage.training.job import Job
from propsage.trees.folds import MOST_OUTPUTS

# Nodes plus an eighth of the edges. Past this, hundreds of passes over the whole graph cost more than sampling.
_LARGEST_WHOLE = 120_000
_FEW_EXAMPLES = 400  # a network's luck then matters most, and on a small graph more of them cost little
_WARM_EPOCH = 4096  # examples, for a network that has learned from the summaries before its first epoch
_WORTH_A_GPU = 32_768  # examples in a step, times the width. Below it, launching kernels costs more than they save
# Where examples share nothing, no neighbour has a label, and a partition could only tell which example a node is in.
_WHEN_APART = {"labels": False, "partitions": (1,), "rounds": 0}

Changes = Mapping[str, Any]


def resolve_settings(job: Job, dataset: Dataset, notes: list[Note]) -> Settings:
    """Start from what was asked for, let the data decide what was left open, and then apply what the job requires."""
    request = job.settings
    mode = _mode(job, dataset)
    suggested = dict(_sampling_plan(job, len(dataset.split.train)) if mode == "sampled" else {})
    if job.problem.may_be_apart and request.preset is None and dataset.examples_are_apart():
        suggested |= _WHEN_APART
        text = "no path joins two examples, so labels and partitions are off"
        notes.append(Note("guessed", dataset.question.place, text))
    if len(dataset.split.train) < _FEW_EXAMPLES and len(dataset.graph) < _LARGEST_WHOLE / 4:
        suggested["twins"] = 4
    left_open = {name: value for name, value in suggested.items() if name not in request.stated}
    settings = request.settings.model_copy(update=left_open)
    _check_decisions(settings, dataset)
    required = {"mode": mode, "device": _device(job, settings, mode), **_required(job, dataset, settings, mode)}
    return settings.model_copy(update=required)


def _mode(job: Job, dataset: Dataset) -> str:
    settings = job.settings.settings
    graph = dataset.graph
    if settings.mode == "whole" and dataset.plan.dated:
        raise SettingError(
            f"The setting mode cannot be 'whole', as the examples of {dataset.question.table} have times and each must "
            "see only its own past. Leave it at 'auto'."
        )
    if not job.cluster.alone and (settings.mode == "whole" or settings.device == "cuda"):
        raise SettingError(
            "Workers share out sampled batches on CPUs, so leave the settings mode and device at 'auto'."
        )
    if settings.mode != "auto":
        return settings.mode
    size = np.sum(~graph.layout.is_edge[graph.base.table]) + len(graph.edges.sources) / 8
    return "sampled" if not job.cluster.alone or dataset.plan.dated or size > _LARGEST_WHOLE else "whole"


def _sampling_plan(job: Job, examples: int) -> Changes:
    """A sampled epoch has many steps, so fewer epochs are needed."""
    settings = job.settings.settings
    reads_summaries = settings.trees and settings.summaries and job.settings.epochs is None
    size = _WARM_EPOCH if reads_summaries else 20_000
    steps = -(-min(examples, size) // 128)
    if job.settings.preset == "hetsage":
        return {}
    if job.settings.preset == "propinit":
        return {"max_epochs": max(20, 6000 // steps), "patience": max(3, 400 // steps)}
    scale = job.settings.effort_scale
    return {
        "epoch_size": size,
        "max_epochs": round(scale * max(6, (1600 if reads_summaries else 1000) // steps)),
        "patience": max(2, round(scale * 96 / steps)),
        "blend": False,
        "layers": 2,
        "dropout": 0.2,
        "average": 0.98,
    }


def _required(job: Job, dataset: Dataset, settings: Settings, mode: str) -> Changes:
    """The parts that cannot run, or have nothing to do, in this job."""
    required: dict[str, Any] = {}
    if not dataset.question.examples_are_events:  # a listed example is one hop from the row that it is about
        required["layers"] = settings.layers + 1
    if not dataset.question.reads_labels:
        required["labels"] = False
    if dataset.task.outputs > MOST_OUTPUTS:
        required["trees"] = False
    if job.settings.epochs is not None:
        required |= dict.fromkeys(("blend", "trees", "refit", "study"), False)
    reads_columns = settings.features and settings.reach and any(rows.columns for rows in dataset.tables)
    if mode != "whole" or not reads_columns:
        required["extremes"] = False
    if mode != "sampled":
        required["marks"] = False
    if mode != "sampled" or not required.get("trees", settings.trees):
        required["summaries"] = 0
    if mode != "whole" or job.settings.epochs is not None or not settings.refit:
        required["twins"] = 0
    return required


def _check_decisions(settings: Settings, dataset: Dataset) -> None:
    question = dataset.question
    if dataset.task.kind != "binary" and (settings.review_rate or settings.target_precision or question.amount):
        raise SettingError(
            f"review_rate, target_precision and {argument('amount')} are for a yes/no target, and {question.place} is "
            "not one."
        )


def _device(job: Job, settings: Settings, mode: str) -> str:
    if settings.device == "cuda" and not _has_gpu():
        raise SettingError("The setting device cannot be 'cuda', as torch finds no GPU here.")
    if settings.device != "auto":
        return settings.device
    is_heavy = mode == "whole" or settings.batch_size * settings.width >= _WORTH_A_GPU
    return "cuda" if is_heavy and job.cluster.alone and _has_gpu() else "cpu"


def _has_gpu() -> bool:
    import torch

    return torch.cuda.is_available()
