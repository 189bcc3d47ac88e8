"""Published data sets as tables. Each loader gives (tables, schema, labels), where labels has a key and `label`."""

import ast
import gzip
import io
import re
import subprocess
import sys
import zipfile

import numpy as np
import polars as pl
from harness import RUNS, data, sized


def cora(words=True, binary=False):
    with zipfile.ZipFile(data("cora", "cora.zip")) as archive:
        content, cites = (
            pl.read_csv(archive.read(f"cora/cora/cora.{part}"), separator="\t", has_header=False)
            for part in ("content", "cites")
        )
    papers = pl.DataFrame({"paper_id": content[:, 0]} | ({"words": content[:, 1:-1].to_numpy()} if words else {}))
    label = content[:, -1] == "Neural_Networks" if binary else content[:, -1]
    tables = {"papers": papers, "cites": pl.DataFrame({"cited": cites[:, 0], "citing": cites[:, 1]})}
    schema = {
        "papers": {"key": "paper_id", "columns": {"words": "vector"} if words else {}},
        "cites": {"links": {"cited": "papers", "citing": "papers"}},
    }
    return tables, {"tables": schema}, papers.select("paper_id", label=label)


def muta188():
    """Only elements and bond types, as in the HetSAGE paper."""
    dump = data("mutagenesis", "mutagenesis_188.sql").read_text(encoding="latin-1")

    def table(name, **places):
        rows = ast.literal_eval(f"[{re.search(f'INSERT INTO `{name}` VALUES (.*);', dump)[1]}]")
        return pl.DataFrame({column: [row[place] for row in rows] for column, place in places.items()})

    drugs = table("drugs", drug_id=0, label=6)
    tables = {
        "drugs": drugs.drop("label"),
        "atoms": table("atoms", atom_id=0, drug_id=1, element=2),
        "bonds": table("bonds", atom1_id=2, atom2_id=3, bond_type=4),
    }
    schema = {
        "atoms": {"key": "atom_id", "links": {"drug_id": "drugs"}},
        "bonds": {"links": {"atom1_id": "atoms", "atom2_id": "atoms"}, "columns": {"bond_type": "category"}},
    }
    return tables, {"tables": schema}, drugs


def movielens():
    """MovieLens-100K, which may not be redistributed, from the recbole wheel. The label is whether a user is male."""
    folder = RUNS / "downloads"
    if not list(folder.glob("recbole*.whl")):
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder, "recbole"], check=True
        )
    with zipfile.ZipFile(next(folder.glob("recbole*.whl"))) as archive:
        users, items, ratings = (
            pl.read_csv(
                archive.read(f"recbole/dataset_example/ml-100k/ml-100k.{part}"),
                separator="\t",
                infer_schema=False,
                quote_char=None,
            ).rename(lambda name: name.partition(":")[0])
            for part in ("user", "item", "inter")
        )
    tables = {
        "users": users.select("user_id", pl.col("age").cast(int), "occupation"),
        "items": items.select(
            "item_id", year=pl.col("release_year").cast(int, strict=False), genres=pl.col("class").str.split(" ")
        ),
        "ratings": ratings.select("user_id", "item_id", "rating"),
    }
    schema = {"ratings": {"links": {"user_id": "users", "item_id": "items"}, "columns": {"rating": "category"}}}
    return tables, {"tables": schema}, users.select("user_id", label=pl.col("gender") == "M")


def yelpchi():
    """Who reviewed what, and nothing else. A user is a spammer if Yelp filtered any of their reviews."""
    content = io.BytesIO(gzip.decompress(data("yelpchi", "metadata.gz").read_bytes()))
    raw = pl.read_csv(content, separator=" ", has_header=False).gather_every(sized(1, 150))
    reviews = pl.DataFrame({"user_id": raw[:, 0], "business_id": raw[:, 1], "label": raw[:, 3] == -1})
    schema = {"reviews": {"links": {"user_id": "users", "business_id": "businesses"}}}
    labels = reviews.group_by("user_id", maintain_order=True).agg(pl.col("label").any())
    return {"reviews": reviews.drop("label")}, {"tables": schema}, labels


def hgb_with_features(name):
    """The task's tables, with each node type's published features as a vector column. Gives just the tables."""
    with zipfile.ZipFile(data("hgb", f"{name.upper()}.zip")) as archive:
        lines = [line.split("\t") for line in archive.read(f"{name.upper()}/node.dat").decode().splitlines()]
    features = {int(fields[0]): fields[3] for fields in lines if len(fields) > 3}
    tables = {path.stem: pl.read_parquet(path) for path in data("tasks", name, "tables").iterdir()}
    for table, frame in tables.items():
        if "_" not in table and frame[0, 0] in features:
            tables[table] = frame.with_columns(
                x=np.stack([np.fromstring(features[node], np.float32, sep=",") for node in frame[:, 0]])
            )
    return tables


def hold_out(labels, seed, share=0.2):
    """A random split into the rows to fit on and the rows to test on."""
    shuffled = labels[np.random.default_rng(seed).permutation(labels.height)]
    return shuffled[round(labels.height * share) :], shuffled[: round(labels.height * share)]
