"""Synthetic inputs of awkward shapes. Each has dated `events` with a label, and `size` scales what makes it awkward."""

import numpy as np
import polars as pl


def _events(rows, generator, **columns):
    user = generator.integers(rows // 8, size=rows)
    seconds = np.sort(generator.integers(90 * 86_400, size=rows)).astype("timedelta64[s]")
    fixed = {"event_id": np.arange(rows), "created_at": np.datetime64("2026-01-01", "us") + seconds, "user_id": user}
    fixed |= {"amount": generator.lognormal(3, 1, rows).round(2), "label": generator.random(rows) < (user % 10) / 30}
    return pl.DataFrame(fixed | columns)


def long(size, generator):
    return {"events": _events(30_000 * size, generator)}


def wide(size, generator):
    columns = {f"x{at}": generator.normal(size=3000).round(3) for at in range(40 * size)}
    columns |= {f"kind{at}": generator.choice(list("abcdefgh"), 3000) for at in range(10 * size)}
    return {"events": _events(3000, generator, **columns)}


def relations(size, generator):
    names = [f"{first}{second}o" for first in "bdgkmnpt" for second in ("al", "er", "in", "or", "um")][: 4 * size]
    parents = {
        f"{name}s": pl.DataFrame({f"{name}_id": np.arange(300), "weight": generator.random(300)}) for name in names
    }
    return parents | {
        "events": _events(3000, generator, **{f"{name}_id": generator.integers(300, size=3000) for name in names})
    }


def text(size, generator):
    words = generator.zipf(1.2, (3000, 60 * size)) % 50_000
    return {"events": _events(3000, generator, note=[" ".join(f"word{word}" for word in row) for row in words])}


def strings(size, generator):
    def spelt(column):
        return pl.format("{}-{}", *(pl.col(column).hash(seed) for seed in (1, 2))).alias(column)

    events = _events(rows := 10_000 * size, generator, device_id=generator.integers(rows // 5, size=rows))
    return {"events": events.with_columns(map(spelt, ("event_id", "user_id", "device_id")))}


def hubs(size, generator):
    rows = 10_000 * size
    return {"events": _events(rows, generator, ip_id=generator.zipf(1.5, rows), merchant_id=generator.zipf(2, rows))}


SHAPES = {shape.__name__: shape for shape in (long, wide, relations, text, strings, hubs)}
