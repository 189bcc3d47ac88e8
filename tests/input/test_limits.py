"""A small file that stands for a huge table is refused before that table is made."""

import gzip
import io
import json
import zipfile

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from propsage.errors import DataError
from propsage.sources import read, read_table
from propsage.sources.arrow_sizes import declared_size

MEGABYTE = 2**20


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


def parquet(batch, repeats=1):
    with pq.ParquetWriter(stream := io.BytesIO(), batch.schema, compression="zstd", store_schema=False) as writer:
        for _ in range(repeats):
            writer.write(batch)
    return stream.getvalue()


def arrow(batch, repeats=1, compression="zstd"):
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file(stream := io.BytesIO(), batch.schema, options=options) as writer:
        for _ in range(repeats):
            writer.write(batch)
    return stream.getvalue()


def long_text_in_a_dictionary():
    return pa.table({"a": pa.DictionaryArray.from_arrays(np.zeros(100_000, np.int32), ["x" * MEGABYTE])})


def zeros():
    return pa.table({"a": np.zeros(MEGABYTE, np.int64)})


def zip_of_gzips():
    member = gzip.compress(b"a\n" + (b"x" * 999 + b"\n") * 20_000)
    return zipped({f"t{number}.csv.gz": member for number in range(100)})


def json_lines(record):
    return "\n".join(json.dumps(record(number)) for number in range(19_000)).encode()


def far_cell():
    with pytest.importorskip("xlsxwriter").Workbook(stream := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write("A1", "a")
        sheet.write("CM1048576", "b")
    return stream.getvalue()


def far_cell_in_open_document():
    cell = '<table:table-cell office:value-type="float" office:value="1"/>'
    gap = '<table:table-row table:number-rows-repeated="1048574"><table:table-cell/></table:table-row>'
    last = f'<table:table-row><table:table-cell table:number-columns-repeated="90"/>{cell}</table:table-row>'
    return zipped({"content.xml": f"<table:table><table:table-row>{cell}</table:table-row>{gap}{last}</table:table>"})


SMALL_FILES = {
    "a zip of gzips": (zip_of_gzips, "unpacks to more"),
    "a gzip of short rows": (lambda: gzip.compress(b"a\n" * 20_000_000), "values, and the limit"),
    "a gzip of short records": (lambda: gzip.compress(b'{"a":1}\n' * 2_000_000), "values, and the limit"),
    "long text in a Parquet dictionary": (lambda: parquet(long_text_in_a_dictionary()), "unpacks to more"),
    "one value in Parquet": (lambda: parquet(zeros(), 20), "values, and the limit"),
    "one long list in Parquet": (
        lambda: parquet(pa.table({"a": pa.ListArray.from_arrays([0, MEGABYTE], np.zeros(MEGABYTE))}), 20),
        "values, and the limit",
    ),
    "compressed Arrow": (lambda: arrow(zeros(), 40), "values, and the limit"),
    "long text in compressed Arrow": (lambda: arrow(pa.table({"a": ["x" * MEGABYTE] * 4}), 50), "unpacks to more"),
    "long text in an Arrow dictionary": (lambda: arrow(long_text_in_a_dictionary()), "unpacks to more"),
    "a far cell": (far_cell, "column CM and row 1,048,576"),
    "a far cell in OpenDocument": (far_cell_in_open_document, "stray cells"),
    "many keys": (lambda: json_lines(lambda n: {"id": n, f"k{n}": 1}), "different keys"),
    "many nested keys": (lambda: json_lines(lambda n: {"id": n, "a": [{"b": {f"k{n}": 1}}]}), "different keys"),
}


@pytest.mark.parametrize("name", SMALL_FILES)
def test_a_small_file_is_refused(name, save):
    make, message = SMALL_FILES[name]
    with pytest.raises(DataError, match=message) as raised:
        read(save("small.dat", make()))
    assert "small.dat" in str(raised.value)


def test_many_small_files_share_one_limit(save, tmp_path):
    for number in range(12):
        save(f"t/part-{number}.parquet", parquet(zeros()))
    with pytest.raises(DataError, match="values, and the limit"):
        read(tmp_path)


def test_sparse_records_of_an_ordinary_kind_are_read():
    rows = [{"id": number, **{f"k{(number + step) % 450}": 1 for step in range(4)}} for number in range(10_000)]
    assert read_table(rows)[0].shape == (10_000, 451)


@pytest.mark.parametrize("compression", ["uncompressed", "lz4", "zstd"])
def test_the_declared_size_of_an_arrow_file_is_its_real_one(compression):
    frame = pl.DataFrame({"a": range(1000), "b": [[0.5, 1.5]] * 1000})
    frame.write_ipc(stream := io.BytesIO(), compression=compression)
    values, size = declared_size(stream.getvalue())
    assert values == 4000
    assert size == pytest.approx(32_000, abs=400)
