"""PropInit's three baselines under the preset's own encoder: a learned vector per node, TransE and DeepWalk.

They replace the starting vectors and nothing else. A node that training never saw gets a zero vector.
"""

from contextlib import contextmanager
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import torch

from propsage.arrays.ragged import Ragged, Sparse, offsets_of
from propsage.graph import WHENEVER
from propsage.sampling import Examples, Sampler, Scope, expand
from propsage.training import fitting

METHODS = ["TransE", "DeepWalk", "Embedding", "PropInit"]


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

    generator, degrees = np.random.default_rng(seed), edges.lengths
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
    return expand(graph, Examples(nodes, np.full(len(nodes), now)), Scope(table=description.table, hops=99, whole=True))


@contextmanager
def starting_from(method):
    """Within this, `fit` and `predict` use the method's vectors. Gives the settings that `fit` needs for that."""
    if method == "PropInit":
        yield {}
        return
    train, make_batch, row_of = fitting.train, Sampler.batch, {}

    def train_from_table(blend, description, sampler, *rest):
        seen, width = _training_graph(description, sampler.graph), description.settings.width
        torch.manual_seed(description.seed)
        if method == "Embedding":
            vectors = torch.randn(len(seen.nodes), width)
        else:
            vectors = {"TransE": transe, "DeepWalk": deepwalk}[method](seen.edges, width, description.seed)
            vectors = vectors / vectors.std()
        network = blend.members[0]
        network.initializer.vectors, network.partitioned = torch.nn.Parameter(vectors, method == "Embedding"), True
        row_of["node"], row_of["count"] = np.full(len(sampler.graph) + 1, -1, np.int32), len(vectors)
        row_of["node"][seen.nodes] = np.arange(len(vectors))
        return train(blend, description, sampler, *rest)

    def batch_with_table(sampler, examples):
        batch = make_batch(sampler, examples)
        rows = row_of["node"].take(batch.nodes, mode="clip")
        entries = Ragged(offsets_of(rows >= 0), rows[rows >= 0], np.ones(np.sum(rows >= 0), np.float32))
        return replace(batch, starts=Sparse(entries, row_of["count"]))

    with patch.object(fitting, "train", train_from_table), patch.object(Sampler, "batch", batch_with_table):
        yield {"partitions": 1, "rounds": 0}
