"""A model's program or rules, as files in its folder. They are read back as data, and pass the same guard."""

import io
from collections.abc import Mapping
from dataclasses import dataclass

import polars as pl
from pydantic import TypeAdapter

from propsage.logic.program import Program
from propsage.logic.rules import Rules


@dataclass(frozen=True, eq=False)
class KeptRules:
    rules: Rules
    rows: dict[str, pl.DataFrame]


def pack(kept: Program | KeptRules) -> dict[str, bytes]:
    if isinstance(kept, Program):
        return {"program.json": TypeAdapter(Program).dump_json(kept, indent=1)}
    files = {"rules.json": TypeAdapter(Rules).dump_json(kept.rules, indent=1)}
    for number, name in enumerate(kept.rules.setting.schema.tables):
        if name in kept.rows:
            kept.rows[name].write_ipc(buffer := io.BytesIO(), compression="zstd")
            files[f"rows-{number}.arrow"] = buffer.getvalue()
    return files


def unpack(files: Mapping[str, bytes]) -> Program | KeptRules:
    if "program.json" in files:
        return TypeAdapter(Program).validate_json(files["program.json"])
    rules = TypeAdapter(Rules).validate_json(files["rules.json"])
    stored = ((name, files.get(f"rows-{number}.arrow")) for number, name in enumerate(rules.setting.schema.tables))
    return KeptRules(rules, {name: pl.read_ipc(io.BytesIO(data)) for name, data in stored if data})
