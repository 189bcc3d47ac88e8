"""Kumo Engine on one query, from Parquet files to scores, with the plan that it suggests.

Usage: python kumo_forecast.py FOLDER QUERY AS_OF SCORES.parquet
"""

import re
import sys
import tempfile
from datetime import datetime
from pathlib import Path

import pandas as pd
from kumo.engine import Edge, FileConnector, Graph, PredictiveQuery, Table, Trainer, configure
from kumoapi.model_plan import TrainingTableGenerationPlan

KEYS = {"customers": "customer_id", "products": "product_id"}
TIMES = {"customers": "created_at", "lines": "bought_at", "purchases": "date"}
# Its own split of cdnow has no test rows, and the fit then fails.
CDNOW_SPLIT = (
    "TimeRangeSplit([('1997-01-01', '1997-09-29'), ('1997-09-29', '1997-12-29'), ('1997-12-29', '1998-03-31')])"
)


def main(folder, query, as_of, output):
    with tempfile.TemporaryDirectory() as scratch:
        frames = {path.stem: pd.read_parquet(path) for path in Path(folder).glob("*.parquet")}
        if "customers" not in frames:  # it needs a table of entities
            first_purchases = frames["purchases"].groupby("customer_id", as_index=False).date.min()
            frames["customers"] = first_purchases.rename(columns={"date": "created_at"})
        data = Path(scratch, "data")
        data.mkdir()
        for name, frame in frames.items():
            frame.to_parquet(data / f"{name}.parquet")

        configure(scratch_dir=Path(scratch, "work"))
        files = FileConnector(root_dir=str(data))
        tables = [
            Table.from_source_table(files[name], primary_key=KEYS.get(name), time_column=TIMES.get(name))
            for name in frames
        ]
        edges = [
            Edge(name, key, parent)
            for name, frame in frames.items()
            for parent, key in KEYS.items()
            if name != parent and key in frame
        ]
        graph = Graph(tables=tables, edges=edges)
        snapshot = graph.snapshot()
        question = PredictiveQuery(graph, query)
        trainer = Trainer(question.suggest_model_plan(snapshot))
        plan = TrainingTableGenerationPlan(split=CDNOW_SPLIT) if "purchases" in frames else None
        trainer.fit(question.generate_training_table(snapshot, plan), snapshot=snapshot)
        asked = question.generate_prediction_table(snapshot, prediction_time=datetime.fromisoformat(as_of))
        options = {}
        if query.startswith("PREDICT COUNT"):
            options["binary_classification_threshold"] = 0.5
        if top := re.search(r"RANK TOP (\d+)", query):
            options["num_classes_to_return"] = int(top[1])
        scores = trainer.predict(asked, snapshot=snapshot, **options).frame
    print(scores.head(), file=sys.stderr)
    if "CLASS" in scores:  # a ranking, with a row for each place
        ranks = scores.groupby(scores.columns[0])["SCORE"].rank("first", ascending=False).astype(int)
        ranked = {"customer_id": scores.iloc[:, 0], "rank": ranks, "prediction": scores["CLASS"]}
        pd.DataFrame(ranked).to_parquet(output)
        return
    answer = next(name for name in ("True_PROB", "TARGET_PRED") if name in scores)
    pd.DataFrame({"customer_id": scores.iloc[:, 0], "score": scores[answer]}).to_parquet(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
