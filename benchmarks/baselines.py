"""PropInit's three baselines under the preset's own encoder: a learned vector per node, TransE and DeepWalk.

They replace the starting vectors and nothing else. A node that training never saw gets a zero vector.
"""

from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np
import torch
from harness import skip

from propsage.arrays.ragged import Ragged, Sparse, offsets_of
from propsage.graph import WHENEVER
from propsage.nn.network import Blend
from propsage.sampling import Examples, Sampler, Scope, expand
from propsage.training import loop

# Each method, and the library that it needs.
_LIBRARIES = {"TransE": "torch_geometric", "DeepWalk": "gensim", "Embedding": "torch", "PropInit": "torch"}


def available_methods():
    for method, library in _LIBRARIES.items():
        if not find_spec(library):
            skip(method, f"{library} is not installed")
    return [method for method, library in _LIBRARIES.items() if find_spec(library)]


def transe(edges, width, seed):
    """PyG's TransE: margin 1, 20 epochs of Adam."""
    from torch_geometric.nn import TransE

    triples = torch.tensor(np.stack([edges.slots, edges.values, edges.rows])).long()
    model = TransE(len(edges), int(edges.values.max()) + 1, width)
    optimizer = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(20):
        for batch in torch.randperm(triples.shape[1]).split(4096):
            optimizer.zero_grad()
            model.loss(*triples[:, batch]).backward()
            optimizer.step()
    return model.node_emb.weight.detach()


def deepwalk(edges, width, seed):
    """Gensim's skip-gram, with a window of 5, on 10 uniform walks of 20 steps from each node."""
    from gensim.models import Word2Vec

    generator = np.random.default_rng(seed)
    degrees = edges.lengths
    walks = [generator.permutation(np.flatnonzero(degrees).repeat(10))]
    for _ in range(19):
        walks.append(edges.slots[edges.offsets[walks[-1]] + generator.integers(degrees[walks[-1]])])
    words = Word2Vec(
        np.column_stack(walks).tolist(), vector_size=width, sg=1, min_count=1, epochs=1, workers=1, seed=seed
    ).wv
    vectors = np.zeros((len(edges), width), np.float32)
    vectors[words.index_to_key] = words.vectors
    return torch.from_numpy(vectors)


def _training_graph(description, graph):
    now = WHENEVER if description.cutoff is None else description.cutoff + 1
    nodes = np.flatnonzero((graph.base.table == description.table) & (graph.base.time < now)).astype(np.int32)
    examples = Examples(nodes, np.full(len(nodes), now))
    return expand(graph, examples, description.visibility.without_categories, Scope(hops=99, whole_graph=True))


@contextmanager
def starting_from(method):
    """Within this, `fit` and `predict` use the method's vectors. Gives the settings that `fit` needs for that."""
    if method == "PropInit":
        yield {}
        return
    warmed_up = loop.warmed_up
    make_blend = Blend.seeded
    make_batch = Sampler.batch
    vectors = None
    row_of_node = None  # the last entry stands for every node that is added later

    def start_from_table(job):
        nonlocal vectors, row_of_node
        description = job.description
        width = description.settings.width
        seen = _training_graph(description, job.graph)
        torch.manual_seed(description.seed)
        if method == "Embedding":
            vectors = torch.randn(len(seen.nodes), width)
        else:
            vectors = {"TransE": transe, "DeepWalk": deepwalk}[method](seen.edges, width, description.seed)
            vectors = vectors / vectors.std()
        row_of_node = np.full(len(job.graph) + 1, -1, np.int32)
        row_of_node[seen.nodes] = np.arange(len(vectors))
        return warmed_up(job)

    def blend_with_table(*arguments):
        blend = make_blend(*arguments)
        network = blend.members[0]
        network.initializer.vectors = torch.nn.Parameter(vectors.clone(), requires_grad=method == "Embedding")
        network.partitioned = True
        return blend

    def batch_with_table(sampler, examples):
        batch = make_batch(sampler, examples)
        rows = row_of_node.take(batch.nodes, mode="clip")
        entries = Ragged(offsets_of(rows >= 0), rows[rows >= 0], np.ones(np.sum(rows >= 0), np.float32))
        return replace(batch, starts=Sparse(entries, len(vectors)))

    with (
        patch.object(loop, "warmed_up", start_from_table),
        patch.object(Blend, "seeded", blend_with_table),
        patch.object(Sampler, "batch", batch_with_table),
        # Reasons are measured against typical vectors, and a vector for each node has none.
        patch("propsage.evaluation.network_credit.with_typical_inputs", lambda baseline, *_: baseline),
    ):
        yield {"partitions": 1, "rounds": 0}
