"""Files as people save them give the values of the clean file, or a message that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import sys
import zipfile
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from propsage import values
from propsage.discovery import discover
from propsage.errors import DataError, PropsageError, SettingError
from propsage.schema import read_schema
from propsage.sources import check_output, limits, read, read_table, write_table

CLEAN = """\
id,city,amount,units,paid_at
007,München,1234.5,1500,2024-01-25
7,São Paulo,-0.25,,2024-02-03
12E3,Zürich,18,2,2024-03-14
"""
GERMAN = """\
id;city;amount;units;paid_at
007;München;1.234,5;1.500;25.01.2024
7;São Paulo;-0,25;;03.02.2024
12E3;Zürich;18;2;14.03.2024
"""
FRAME = pl.read_csv(CLEAN.encode(), try_parse_dates=True, schema_overrides={"id": pl.String})


def meaning(tables):
    ((name, table),) = discover(tables).schema.tables.items()
    frame = tables.frames[name].rename(str.lower)
    assert (name, table.key[0].lower(), table.time.lower(), frame.width) == ("sales", "id", "paid_at", 5)
    return [
        values.as_keys(frame, ["id"]).to_list(),
        values.as_categories(frame["city"]).to_list(),
        *(
            values.as_numbers(frame[column], "", table.formats.get(column), []).to_list()
            for column in ("amount", "units")
        ),
        values.as_times(frame["paid_at"], "", table.formats.get(table.time), []).to_list(),
    ]


def written(write):
    write(stream := io.BytesIO())
    return stream.getvalue()


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return stream.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "tabs.txt": CLEAN.replace(",", "\t"),
    "pipes.dat": CLEAN.replace(",", "|"),
    "german.csv": GERMAN,
    "excel hint.csv": "sep=;\r\n" + GERMAN.replace("\n", "\r\n"),
    "old mac.csv": CLEAN.replace("\n", "\r"),
    "mark.csv": CLEAN.encode("utf-8-sig"),
    "wide.csv": CLEAN.encode("utf-16"),
    "windows.CSV": CLEAN.encode("cp1252"),
    "title.csv": "Sales, first quarter\nExported by Ana\n\n" + CLEAN,
    "padded title.csv": "Sales,,,,\nExported:,2024-04-01,,,\n,,,,\n" + CLEAN,
    "empty rows.csv": CLEAN.replace("\n7,", "\n\n,,,,\n  \n7,") + "\n\n",
    "margins.csv": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "trailing commas.csv": CLEAN.replace("\n", ",\n").replace("paid_at,", "paid_at"),
    "mysql.csv": CLEAN.replace(",,", ",\\N,"),
    "r.csv": CLEAN.replace(",,", ",NA,"),
    "thousands.csv": CLEAN.replace("1234.5,1500", '"1,234.5","1,500"'),
    "capitals.csv": CLEAN.upper(),
    "spaces.csv": CLEAN.replace(",", ", "),
    "joined.csv": CLEAN.replace("\n7,", f"\n{CLEAN.splitlines()[0]}\n7,"),
    "units.csv": CLEAN.replace("\n007", "\n,,EUR,-,\n007"),
    "day counts.csv": CLEAN.replace("2024-01-25", "45316")
    .replace("2024-02-03", "45325")
    .replace("2024-03-14", "45365"),
    "total.csv": CLEAN + "Total,,1252.25,1502,\n",
    "types.csv": CLEAN.replace("\n007", "\nvarchar,text,float,integer,date\nprimary key,,,,\n007"),
    "packed.csv.gz": gzip.compress(CLEAN.encode()),
    "packed.csv.bz2": bz2.compress(CLEAN.encode()),
    "packed.csv.xz": lzma.compress(CLEAN.encode()),
    "packed.csv.zst": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    "packed.zip": zipped({"out/sales.csv": CLEAN, "__MACOSX/._sales.csv": "x", "README.txt": "Hello"}),
    "lines.jsonl": FRAME.write_ndjson(),
    "records.json": json.dumps(json.loads(FRAME.write_json()), indent=2),
    "typed.parquet": written(FRAME.write_parquet),
    "misnamed.csv": written(FRAME.write_parquet),
    "typed.arrow": written(FRAME.write_ipc),
}


@pytest.mark.parametrize("how", SAVED)
def test_every_way_of_saving_means_the_same(how, save):
    assert meaning(read(save("sales." + how.partition(".")[2], SAVED[how]))) == meaning(read({"sales": FRAME}))


@pytest.mark.parametrize(
    "convert", [pl.DataFrame.to_pandas, pl.DataFrame.to_arrow, pl.DataFrame.lazy, pl.DataFrame.to_dicts]
)
def test_every_kind_of_frame_means_the_same(convert, save):
    assert meaning(read({"sales": convert(FRAME)})) == meaning(read(save("sales.csv", CLEAN)))


def test_pandas_keeps_a_named_index_and_mixed_columns():
    frame = pd.DataFrame({"k": [2**60 + 1, None], 3: [1, "a"], "c": pd.Categorical(["x", None])}, dtype=object)
    read_back = read({"t": frame.set_index("k")}).frames["t"]
    assert read_back.to_dict(as_series=False) == {"k": [2**60 + 1, None], "3": ["1", "a"], "c": ["x", None]}


def test_dropped_rows_are_counted(save):
    _, notes = read_table(save("t.csv", "Report\n\na,b,c\n1,2,3\n,,\n,,\na,b,c\n4,5,6\n7,8,9\nTotal,15,18\n"))
    assert [note.count for note in notes if note.kind == "dropped"] == [1, 2, 1, 1]


@pytest.mark.parametrize("row", ["admin,", "7,unknown", ",N/A", ",12"])
def test_an_odd_first_row_is_not_taken_for_units(row, save):
    assert read_table(save("t.csv", f"id,n,x\n{row},{'a' if 'N/A' in row else ''}\n1,2,a\n3,4,b\n"))[0].height == 3


def test_names_that_look_like_patterns(save):
    tables = read(save("t.csv", "*,^a.*$,ab\n1.5,x,NA\n2.5,y,NA\n"))
    assert discover(tables).schema.tables["t"].columns == {"(*)": "number", "(^a.*$)": "category", "ab": "ignore"}


def test_day_counts_are_dates_only_where_the_name_or_a_fraction_says_so(save):
    frame, _ = read_table(save("t.csv", "order_date,paid_at,timestamp,candidate\n45316,45316.5,45316,45316\n"))
    assert frame.row(0) == (datetime(2024, 1, 25), datetime(2024, 1, 25, 12), "45316", "45316")
    schema = discover(read({"sales": FRAME})).schema
    later = read(save("sales.csv", "id,paid_at\n1,45316\n"), schema)
    assert later.frames["sales"]["paid_at"][0] == datetime(2024, 1, 25)


def test_one_column_with_commas_in_quotes(save):
    assert read_table(save("t.csv", 'name\n"Smith, J"\nO\'Neil\n'))[0]["name"].to_list() == ["Smith, J", "O'Neil"]


def test_a_quote_first_seen_deep_in_a_file_is_still_a_quote(save):
    frame, _ = read_table(save("t.csv", "a,b\n" + "1,x\n" * 5000 + '2,"y,\nz"\n3,5" disk\n4,é\n'))
    assert frame["b"].tail(3).to_list() == ["y,\nz", '5" disk', "é"]


def test_backslash_escapes_leave_the_mark_for_empty(save):
    frame, _ = read_table(save("t.csv", 'a,b\n1,"say \\"hi\\", twice"\n2,\\N\n'))
    assert frame["b"].to_list() == ['say "hi", twice', None]


def test_apostrophes_are_not_taken_for_quotes(save):
    frame, _ = read_table(save("t.csv", "a,b\n1,'tis\n2,the dogs'\n3,x\n"))
    assert frame["b"].to_list() == ["'tis", "the dogs'", "x"]


def test_na_is_a_value_among_codes_and_a_later_file_follows_the_model(save):
    save("a/countries.csv", "code,size\nNA,1\nFR,NA\nDE,3\n")
    tables = read(save("a/users.csv", "user_id,country,note\n1,FR,x\n2,DE,y\n3,FR,x\n").parent)
    assert tables.frames["countries"].rows() == [("NA", "1"), ("FR", None), ("DE", "3")]
    later = read(save("b/users.csv", "user_id,country,note\n4,NA,NA\n"), discover(tables).schema)
    assert later.frames["users"].rows() == [("4", "NA", None)]


def test_an_ambiguous_number_is_reported_and_the_schema_settles_it(save):
    path = save("t.csv", 'id,weight\n1,"1,234"\n2,"2,500"\n')
    assert any(note.kind == "warning" and "decimal comma" in note.text for note in read(path).notes)
    assert read(path).frames["t"]["weight"].to_list() == [1234, 2500]
    given = read_schema({"tables": {"t": {"formats": {"weight": "decimal comma"}}}})
    tables = read(path, given)
    fmt = discover(tables, given).schema.tables["t"].formats["weight"]
    assert values.as_numbers(tables.frames["t"]["weight"], "", fmt, []).to_list() == [1.234, 2.5]


@pytest.mark.parametrize(
    ("encoding", "city"),
    [
        *(("cp1252", city) for city in ("São Paulo", "Málaga", "Århus", "Conceição", "L’Haÿ-les-Roses €")),  # noqa: RUF001
        ("cp1250", "Łódź"),
        ("cp1251", "Москва"),
        ("cp932", "東京都渋谷区①"),
        ("cp950", "台北市信義區"),
        ("utf-16-le", "São Paulo"),
    ],
)
def test_one_accent_among_many_plain_rows(encoding, city, save):
    text = "id,city\n" + "1,Lima\n" * 600 + f"2,{city}\n"
    assert read_table(save("t.csv", text.encode(encoding)))[0]["city"][-1] == city


def test_a_stated_encoding_replaces_the_guess_but_not_utf8(save, monkeypatch):
    text = "id,city\n1,Győr\n"
    schema = read_schema({"tables": {"t": {"encoding": "cp1250"}}})
    for encoding in ("cp1250", "utf-8", "utf-16"):
        tables = read(save("t.csv", text.encode(encoding)), schema)
        assert (tables.frames["t"]["city"][0], tables.notes) == ("Győr", ())
    path = save("t.csv", text.encode("cp852"))
    monkeypatch.setenv("PROPSAGE_ENCODING", "cp852")
    assert read_table(path)[0]["city"][0] == "Győr"
    for encoding, message in (("klingon", "not an encoding"), ("ascii", "line 2, is not ascii")):
        monkeypatch.setenv("PROPSAGE_ENCODING", encoding)
        with pytest.raises(DataError, match=message):
            read(path)


def test_the_standard_quote_holds_whatever_the_first_cells_look_like(save):
    text = "id,name\n1,'Bob'\n2,\"C:\\dir\\\"\n" + "3,x\n" * 600 + '4,"Smith, J"\n'
    names = read_table(save("t.csv", text))[0]["name"]
    assert names.gather([0, 1, -1]).to_list() == ["'Bob'", "C:\\dir\\", "Smith, J"]
    assert read_table(save("t.csv", text.replace('2,"C:\\dir\\"\n', "")))[0]["name"][-1] == "Smith, J"


@pytest.mark.parametrize("text", ["'id','name'\n1,'Smith, J'\n", "id,name\n1,'Smith, J'\n2,'Ng'\n3,'Li'\n"])
def test_single_quotes_where_nothing_else_reads_the_file(text, save):
    assert read_table(save("t.csv", text))[0].row(0, named=True) == {"id": "1", "name": "Smith, J"}


def test_later_numbers_are_read_as_recorded_or_wholly_their_own_way(save):
    def later(schema, *amounts):
        tables = read(save("sales.csv", "id,amount\n" + "".join(f'1,"{one}"\n' for one in amounts)), schema)
        notes = list(tables.notes)
        numbers = values.as_numbers(
            tables.frames["sales"]["amount"], "", schema.tables["sales"].formats.get("amount"), notes
        )
        return numbers[0], any(note.kind == "warning" for note in notes)

    german = discover(read(save("sales.csv", GERMAN))).schema
    english = discover(read(save("sales.csv", SAVED["thousands.csv"]))).schema
    assert later(german, "1,234") == (1.234, False)
    assert later(english, "1,234") == (1234, False)
    assert later(english, "1,234", "2,5") == (1.234, True)
    assert later(german, "1,234", "2.5") == (1234, True)
    assert later(english, "1,234", "2,5", *["7"] * 5000) == (1.234, True)
    mixed = read([{"sales": {"amount": [1.234]}}, save("sales.csv", "amount\n5\n")], german)
    assert mixed.frames["sales"]["amount"].to_list() == [1.234, 5]


def test_a_workbook_keeps_durations_of_over_a_day(tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["took", "born"])
        sheet.write_column(1, 0, [1.5, 0.25, 100, -0.5], book.add_format({"num_format": "[h]:mm"}))
        sheet.write_column(1, 1, [1, 45316], book.add_format({"num_format": "yyyy-mm-dd"}))
    frame, _ = read_table(path)
    assert (values.as_numbers(frame["took"], "", None, []) / 3600).to_list() == [36, 6, 2400, -12]
    assert values.as_text(frame["born"]).to_list() == ["1900-01-01", "2024-01-25", None, None]


BAD = {
    "a,b\n1,2\n3,4,5\n6,7\n": "line 3, has 3 fields where the header has 2",
    'a,b,c\n1,"x\ny",3\n4,5\n6,7,8\n': "line 4, has 2 fields",
    "a,b\n1,2,3\n4,5,6\n": "line 2, has 3 fields",
    "a,b,c\n1,2\n": "line 2, has 2 fields",
    'a,b\n1,2\n3,"cut\n5,6\n': "line 3, opens a quote",
    "a,b,a\n1,2,3\n": "2 columns named 'a'",
    "1,2.5,x\n2,3.5,y\n": "no header",
    "\n \n": "is empty",
    '{"a": 1}\n{"a": 2\n{"a": 3}\n': "line 2, is not JSON",
    '{"a":' * 20 + "1" + "}" * 20: "nested more than 16",
    '{"a":' + "[" * 100_000: "nested more than 16",
    ",".join(f"c{at}" for at in range(limits.MAX_COLUMNS + 1)): "the limit is 20,000",
    "a,b\n1," + "x" * (limits.MAX_CELL_BYTES + 1): "limit for a cell",
    "a,b\n1," + "x" * (limits.MAX_CELL_BYTES * 5) + "\n2,y\n": "limit for a cell",
    gzip.compress(CLEAN.encode())[:-12]: "cut short",
    pa.compress(CLEAN.encode(), "zstd", asbytes=True)[:-12]: "cut short",
    written(FRAME.write_parquet)[:-40]: "cut short",
    zipped({"t.csv": CLEAN})[:-30]: "cut short",
    zipped({"inner.zip": zipped({"t.csv": CLEAN})}): "another zip",
    b"PARE" + bytes(50) + b"PARE": "encrypted",
    b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"): "encrypted",
    b"Salted__" + bytes((at * 167 + at**2) % 256 for at in range(900)): "encrypted",
}


@pytest.mark.parametrize("content", BAD, ids=list(BAD.values()))
def test_a_bad_file_gets_one_message_that_names_it(content, save):
    with pytest.raises(DataError, match=BAD[content]) as raised:
        read(save("sales.csv", content))
    assert "sales.csv" in str(raised.value)


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"t.csv": content})])
def test_unpacking_stops_at_the_limit(pack, save, monkeypatch):
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="unpacks to more than"):
        read(save("t.gz", pack(b"a\n" * 2_000_000)))


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.text("ab1.,;\t\"'\\\n\r {}[]:é\0", max_size=40))
def test_any_text_is_a_table_or_a_clear_error(tmp_path_factory, text):
    (path := tmp_path_factory.getbasetemp() / "any.csv").write_bytes(text.encode())
    try:
        assert discover(read(path)).schema.tables
    except PropsageError as error:
        assert "any" in str(error)


def test_a_folder_with_parts_and_other_files(save, tmp_path):
    for part, country in ((10, "FR"), (2, "FR"), (1, "US")):
        save(f"users/country={country}/part-{part}.parquet", written(pl.DataFrame({"user_id": [part]}).write_parquet))
    for name in ("users/_SUCCESS", "README.txt", "schema.yaml", ".hidden.csv", "model/weights.safetensors"):
        save(name, "x")
    save("risk.sales.csv", CLEAN)
    tables = read(tmp_path)
    assert list(tables.frames) == ["risk.sales", "users"]
    assert tables.frames["users"].rows() == [(2, "FR"), (10, "FR"), (1, "US")]
    assert read(tmp_path / "users").frames["users"].equals(tables.frames["users"])
    assert tables.notes[0].text.endswith("README.txt, model, schema.yaml")


def test_a_table_given_twice_is_stacked_but_not_within_a_folder(save, tmp_path):
    paths = [save("sales.csv", CLEAN), save("sales.parquet", written(FRAME.rename(str.upper).write_parquet))]
    assert read(paths).frames["sales"]["units"].to_list() == ["1500", None, "2"] * 2
    with pytest.raises(DataError, match="both hold a table 'sales'"):
        read(tmp_path)


def test_a_missing_file_suggests_its_neighbour(save):
    with pytest.raises(DataError, match=r"Did you mean 'sales\.csv'"):
        read(save("sales.csv", CLEAN).with_name("sale.csv"))


def test_nested_json_becomes_columns(save):
    frame, _ = read_table(
        save("t.jsonl", '{"id": 18446744073709551617, "who": {"age": 3}, "tags": ["a"]}\n{"id": 2}\n')
    )
    assert frame.to_dict(as_series=False) == {
        "id": ["18446744073709551617", "2"],
        "who.age": [3, None],
        "tags": [["a"], None],
    }


def test_a_workbook_sheet_by_sheet(tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(path := tmp_path / "book.xlsx") as book:
        book.add_worksheet("About").write_column(0, 0, ["Our sales this year", "Made by Ana"])
        sheet = book.add_worksheet("sales")
        sheet.write(0, 0, "First quarter")
        sheet.write_row(2, 1, ["id", "amount", "at"])
        sheet.write_row(3, 1, ["007", 1.23456789e-12])
        sheet.write_datetime(3, 3, datetime(2024, 1, 2, 3, 4), book.add_format({"num_format": "dd/mm/yy hh:mm"}))
        sheet.write(4, 1, 7)
        sheet.write_formula(4, 2, "=1/0", None, "#DIV/0!")
        book.add_worksheet("users").write_column(0, 0, ["user_id", 1])
        book.add_worksheet("secret").hide()
    tables = read(path)
    assert list(tables.frames) == ["sales", "users"]
    assert tables.frames["sales"].rows() == [("007", "1.23456789e-12", "2024-01-02 03:04:00"), ("7", None, None)]
    assert [note.count for note in tables.notes if note.kind == "coerced"] == [1]


def test_a_lone_unnamed_sheet_takes_the_name_of_its_file(save):
    pytest.importorskip("xlsxwriter")
    assert meaning(read(save("sales.xlsx", written(FRAME.write_excel)))) == meaning(read({"sales": FRAME}))


def test_a_stray_cell_in_the_far_corner_is_refused(tmp_path):
    with pytest.importorskip("xlsxwriter").Workbook(path := tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "a")
        sheet.write(999_999, 199, "b")
    with pytest.raises(DataError, match="stray cells"):
        read(path)


TURTLE = """@prefix e: <http://e.example/> . @prefix f: <http://f.example/v#> .
e:ana a e:Person ; e:age 31 ; e:knows e:bo, [ e:age 7 ] ; f:knows e:cy ; e:tag "x", "y" .
"""


def test_rdf_becomes_resources_and_link_tables(save):
    pytest.importorskip("pyoxigraph")
    paths = [
        save("a.txt", TURTLE),
        save("b.nt.gz", gzip.compress(b'<http://e.example/bo> <http://e.example/age> "45" .')),
    ]
    tables = read(paths)
    schema = discover(tables).schema
    assert schema.tables["resources"].columns == {"age": "number", "tag": "list", "rdf_type": "list"}
    assert tables.frames["resources"]["age"].to_list() == ["7", "31", "45", None]
    assert {name: len(table.links) for name, table in schema.tables.items()} == {
        "e.example_knows": 2,
        "resources": 0,
        "v_knows": 2,
    }
    assert read(paths).frames["resources"].equals(tables.frames["resources"])
    later = read(save("c.ttl", "<http://e.example/di> <http://e.example/knows> <http://e.example/ana> ."), schema)
    assert later.frames["resources"].rows() == [("http://e.example/di", None, None, None)]
    assert "e.example_knows" in later.frames
    with pytest.raises(DataError, match=r"d\.ttl, line 2"):
        read(save("d.ttl", TURTLE[:-9]))


@pytest.mark.parametrize(
    ("module", "name", "content"), [("pyoxigraph", "t.ttl", TURTLE), ("fastexcel", "t.xlsx", zipped({"xl/a": ""}))]
)
def test_a_missing_parser_names_its_install_command(module, name, content, save, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(DataError, match="pip install"):
        read(save(name, content))


RISKY = pl.DataFrame(
    {"=key": ["+4471", "-12", "007", "=1+1", "@SUM(A1)", "-2+3", " =x", "{=1}"], "n": [-(2**60) - 1] * 8}
)


def test_csv_cannot_hold_a_formula_but_keeps_signed_keys(tmp_path):
    path, notes = tmp_path / "out.csv", []
    assert write_table(RISKY.iter_slices(5), path, notes) == 8
    written_keys = pl.read_csv(path, infer_schema=False)["'=key"].to_list()
    assert written_keys == ["+4471", "-12", "007", "'=1+1", "'@SUM(A1)", "'-2+3", "' =x", "{=1}"]
    assert [note.count for note in notes] == [1, 4]


def test_a_workbook_and_parquet_keep_every_value_as_it_is(tmp_path):
    pytest.importorskip("xlsxwriter")
    for name in ("out.xlsx", "out.parquet"):
        write_table(RISKY.iter_slices(5), tmp_path / name, [])
        assert read_table(tmp_path / name)[0].cast(pl.String).equals(RISKY.cast(pl.String))
    assert b"<f" not in zipfile.ZipFile(tmp_path / "out.xlsx").read("xl/worksheets/sheet1.xml")


def test_lists_survive_csv(tmp_path):
    frame = pl.DataFrame({"k": [1, 2], "prediction": [["a", 'b, "c"'], []]})
    write_table([frame], tmp_path / "out.csv", [])
    assert values.as_lists(read_table(tmp_path / "out.csv")[0]["prediction"]).equals(frame["prediction"])


def test_a_failed_write_leaves_the_old_file(save, monkeypatch):
    def fill_the_disk(frame, file, **options):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(pl.DataFrame, "write_csv", fill_the_disk)
    with pytest.raises(SettingError, match="No space left"):
        write_table([FRAME], path := save("out.csv", "old"), [])
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "cause"), [("out.txt", "should end in"), ("gone/out.csv", "no folder"), ("", "is a folder")]
)
def test_a_bad_output_is_refused_early(name, cause, tmp_path):
    with pytest.raises(SettingError, match=cause):
        check_output(tmp_path / name)


def test_the_encoding_of_a_large_file_is_told_from_lines_all_over_it(save, monkeypatch):
    chardetng = pytest.importorskip("chardetng_py")
    sizes = []
    detect = chardetng.detect
    monkeypatch.setattr(chardetng, "detect", lambda data: sizes.append(len(data)) or detect(data))
    names = ["plain"] * 400_000 + ["東京都の山田太郎さん"] * 100_000
    frame = read(save("people.csv", "\n".join(["name", *names]).encode("cp932"))).frames["people"]
    assert frame["name"].to_list() == names
    assert sizes[0] < 2**20
