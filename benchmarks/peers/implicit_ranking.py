"""The library `implicit` on one table of links, from a Parquet file to each user's top items.

Usage: python implicit_ranking.py als|bm25 LINKS.parquet USER ITEM K repeats|missing RANKED.parquet
"""

import sys

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import BM25Recommender
from scipy import sparse


def main(method, source, user, item, top, repeats, output):
    links = pl.read_parquet(source)
    users, rows = np.unique(links[user].to_numpy(), return_inverse=True)
    items, columns = np.unique(links[item].to_numpy(), return_inverse=True)
    counts = sparse.csr_matrix((np.ones(len(rows), np.float32), (rows, columns)))
    if method == "als":
        model = AlternatingLeastSquares(factors=128, regularization=0.05, alpha=10, random_state=0)
    else:
        model = BM25Recommender(K=100)
        counts = counts.astype(np.float64)
    model.fit(counts, show_progress=False)
    everyone = np.arange(len(users))
    ranked, _ = model.recommend(everyone, counts, N=int(top), filter_already_liked_items=repeats == "missing")
    owners, places = np.nonzero(ranked >= 0)
    answers = {user: users[owners], "rank": places + 1, "prediction": items[ranked[owners, places]].tolist()}
    pl.DataFrame(answers).write_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
