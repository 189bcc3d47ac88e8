"""RDF as tables: `resources`, with a column for each literal property, and a link table for each other property."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Iterator
from typing import Any

import polars as pl

from propsage.errors import DataError, Note, plural
from propsage.extras import load
from propsage.schema import PartialTable, TableSchema
from propsage.sources.limits import check_cells, check_density, check_width
from propsage.sources.request import Request
from propsage.tables import squash

RESOURCES = "resources"
IRI = "iri"

_TYPE = "http://www.w3.org/1999/02/22-rdf-syntax-ns#type"
_FORMATS = {".nt": "N_TRIPLES", ".ttl": "TURTLE", ".nq": "N_QUADS", ".trig": "TRIG"}
_TURTLE = re.compile(
    rb"(?:\s*+#[^\n]*+)*+\s*+(?:@prefix\s|@base\s|(?i:prefix) +\S*: *<|(?:<\w+:\S*>|_:\S+)\s+<\w+:\S*>\s)"
)
_COLUMNS = {"subject": pl.String, "property": pl.String, "object": pl.String, "literal": pl.Boolean}


def rdf_format(data: bytes, suffix: str) -> str | None:
    return _FORMATS.get(suffix) or ("TURTLE" if _TURTLE.match(data) else None)  # N-Triples is a part of Turtle


def read_triples(data: bytes, fmt: str, place: str) -> pl.DataFrame:
    oxigraph = load("pyoxigraph", "rdf", "Reading RDF")
    # A blank node's name holds only within its file, and the parser draws some at random. Number them instead.
    file = hashlib.sha256(data).hexdigest()[:8]
    blanks: dict[str, int] = {}

    def name(term: Any) -> str:
        if isinstance(term, oxigraph.BlankNode):
            return f"_:{file}-{blanks.setdefault(term.value, len(blanks))}"
        return str(getattr(term, "value", term))

    try:
        quads = oxigraph.parse(data, getattr(oxigraph.RdfFormat, fmt), base_iri="file:///", lenient=True)
        rows = [
            (name(q.subject), q.predicate.value, name(q.object), isinstance(q.object, oxigraph.Literal)) for q in quads
        ]
    except SyntaxError as error:
        raise DataError(f"{place}, line {error.lineno or 1:,}, is not RDF: {error.msg[:200]}") from None
    if not rows:
        raise DataError(f"{place} holds no triples.")
    triples = pl.DataFrame(rows, schema=_COLUMNS, orient="row")
    check_cells(triples, place)
    return triples


def _short_names(properties: list[str], taken: str, known: Collection[str]) -> dict[str, str]:
    """Each property's last word. Where two share it, the words before it are added until they differ."""
    words = {iri: re.findall(r"[^/#:]+", iri) for iri in properties}
    names = {iri: own[-1] for iri, own in words.items()} | ({_TYPE: "rdf_type"} if _TYPE in words else {})
    for length in (2, 3, None):
        counts = Counter(map(squash, [*names.values(), taken]))
        for iri in [iri for iri, name in names.items() if counts[squash(name)] > 1]:
            names[iri] = "_".join(words[iri][-length:]) if length else iri
    # A later file may lack the property that forced a longer name.
    for iri, own in words.items():
        longer = (iri, "_".join(own[-3:]), "_".join(own[-2:]))
        names[iri] = next((name for name in longer if name in known), names[iri])
    return names


def _literal_column(triples: pl.DataFrame, name: str) -> pl.DataFrame:
    """One value for each subject. Several values are a list, or one text if they are phrases."""
    values = triples.group_by(pl.col("subject").alias(IRI)).agg(pl.col("object").sort().alias(name))
    phrases = triples["object"].str.contains(" ", literal=True).sum() > triples.height / 2
    if name != "rdf_type" and (phrases or values.height == triples.height):
        return values.with_columns(pl.col(name).list.join(" "))
    return values


def _resources(triples: pl.DataFrame, literals: pl.DataFrame, request: Request) -> pl.DataFrame:
    fitted = stated if isinstance(stated := request.stated(RESOURCES), TableSchema) else None
    # In later data, a mere mention must not replace what the model remembers of a resource with an empty row.
    mentioned = [] if fitted else [triples.filter(~pl.col("literal"))["object"]]
    frame = pl.concat([triples["subject"], *mentioned]).unique().sort().to_frame(IRI)
    by_property = literals.partition_by("property", as_dict=True)
    check_width(len(by_property), "The RDF data")
    advice = "Leave out the properties that few resources have."
    check_density(frame.height * len(by_property), triples.height, "The RDF data", advice)
    names = _short_names(sorted(str(iri) for (iri,) in by_property), IRI, fitted.columns if fitted else ())
    for iri, name in names.items():
        frame = frame.join(_literal_column(by_property[iri,], name), on=IRI, how="left", maintain_order="left")
    absent = [name for name in (fitted.used if fitted else ()) if name not in frame.columns]
    request.declared[RESOURCES] = PartialTable(key=(IRI,), time=(), links={(name,): None for name in frame.columns})
    return frame.with_columns(pl.lit(None, pl.String).alias(name) for name in absent)


def rdf_tables(request: Request) -> Iterator[tuple[str, pl.DataFrame]]:
    """The tables of all the triples that a request has gathered, as several files make one graph."""
    everything = pl.concat(request.triples).with_columns(literal=pl.col("literal") | (pl.col("property") == _TYPE))
    triples = everything.unique()
    if repeats := everything.height - triples.height:
        request.notes.append(
            Note("dropped", RESOURCES, f"{plural(repeats, 'triple repeats another', 'triples repeat others')}", repeats)
        )
    yield RESOURCES, _resources(triples, triples.filter("literal"), request)
    links = triples.filter(~pl.col("literal")).sort("subject", "object").partition_by("property", as_dict=True)
    known = request.schema.tables if request.schema else ()
    for iri, name in _short_names(sorted(str(iri) for (iri,) in links), RESOURCES, known).items():
        request.declared[name] = PartialTable(key=(), time=(), links={("subject",): RESOURCES, ("object",): RESOURCES})
        yield name, links[iri,].select("subject", "object")
