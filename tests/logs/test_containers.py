"""An archive reads like its folder, and a Parquet file or a workbook like its CSV."""

import gzip
import io
import json
import sys
import tarfile
import tempfile
import zipfile
from datetime import datetime
from types import SimpleNamespace

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from coldspot.logs import pieces, read
from coldspot.logs.containers import folder
from coldspot.model.calls import InputError
from tests.logs.samples import (
    CSV,
    JSON,
    TEXTS,
    TURNS,
    bedrock,
    exchange,
    iso,
    lines,
    request,
    turns,
)

LOG = TEXTS["exchange"].encode()
FIRST, SECOND, THIRD = (lines([exchange(turn)]).encode() for turn in TURNS)


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def tarred(members, mode="w"):
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode=mode) as archive:
        for name, content in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return stream.getvalue()


ARCHIVES = {
    "zip": zipped,
    "zip.gz": lambda members: gzip.compress(zipped(members)),
    "tar": tarred,
    "tar.gz": lambda members: tarred(members, "w:gz"),
    "tar.xz": lambda members: tarred(members, "w:xz"),
    "tar in a zip": lambda members: zipped({"logs.tgz": tarred(members, "w:gz")}),
}
each_archive = pytest.mark.parametrize("pack", ARCHIVES.values(), ids=ARCHIVES)


@pytest.fixture(autouse=True)
def leaves_nothing_behind(tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    yield
    assert not list(scratch.iterdir())


@each_archive
def test_an_archive_gives_every_member_compressed_or_not(log_of, pack):
    members = {"./a/1.jsonl": FIRST, "b/2.gz": gzip.compress(SECOND), "c": THIRD}
    litter = {"__MACOSX/._c": b"\0\5", "a/._1.jsonl": b"\0\5"}

    log = log_of(pack(members | litter))

    assert (turns(log), log.warnings) == (TURNS, [])
    assert log.calls[1].source.replace("\\", "/").endswith("/b/2.gz:1")


@pytest.mark.parametrize("name", TEXTS)
def test_every_format_is_read_from_an_archive(log_of, name):
    log = log_of(zipped({"log": TEXTS[name]}))

    assert (turns(log), log.warnings) == (TURNS, [])


@each_archive
def test_an_archive_may_come_through_a_pipe(monkeypatch, pack):
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Pipe(pack({"log": LOG}))))

    assert turns(read(["-"])) == TURNS


def test_a_large_tar_is_not_cut_into_ranges(log_of, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 300)

    log = log_of(tarred({"log": LOG}))

    assert (turns(log), log.warnings) == (TURNS, [])


def test_a_log_finds_the_files_beside_it_in_the_archive(log_of):
    record = bedrock(TURNS[0]) | {"operation": "InvokeModel"}
    record["input"]["inputBodyS3Path"] = "s3://bucket/data/1_input.json"
    members = {"day/log": lines([record]), "day/data/1_input.json": json.dumps(request(TURNS[0]))}

    log = log_of(zipped(members))

    assert ([bool(call.prompt) for call in log.calls], log.warnings) == ([True], [])


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_no_name_leads_out_of_the_temporary_folder(log_of, tmp_path, pack):
    members = {str(tmp_path / "absolute"): FIRST, "../up": SECOND, "..\\a:b": THIRD}

    assert turns(log_of(pack(members))) == TURNS
    assert [path.name for path in tmp_path.iterdir()] == ["log"]


def test_a_link_in_a_tar_is_named_and_not_followed(log_of, tmp_path):
    (tmp_path / "outside").write_bytes(SECOND)
    link = tarfile.TarInfo("link")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "outside")

    log = log_of(link.tobuf() + tarred({"log": FIRST}))

    assert turns(log) == TURNS[:1]
    assert log.warnings[0].endswith("link: not read: not a regular file")


def test_a_cut_off_tar_keeps_its_whole_records(log_of):
    log = log_of(tarred({"log": LOG})[: tarfile.BLOCKSIZE + len(LOG) - 5])

    assert (turns(log), log.skipped_records) == (TURNS[:2], 1)
    assert any("read only in part: it is cut off" in warning for warning in log.warnings)


THREE = tarred({"1.jsonl": FIRST, "2.jsonl": SECOND, "3.jsonl": THIRD})


@pytest.mark.parametrize("lost", range(3))
def test_a_damaged_header_is_named_and_costs_no_other_member(log_of, lost):
    at = THREE.index(b"%d.jsonl" % (lost + 1))

    log = log_of(THREE[:at] + b"X" + THREE[at + 1 :])

    assert turns(log) == TURNS[:lost] + TURNS[lost + 1 :]
    assert f"log: read only in part: it is cut off or damaged at byte {at:,}" in log.warnings[0]


def test_a_damaged_header_behind_a_long_name_costs_no_other_member(log_of):
    archive = tarred({"a" * 150: FIRST, "b": SECOND, "c": THIRD})
    at = 2 * tarfile.BLOCKSIZE

    log = log_of(archive[:at] + b"X" + archive[at + 1 :])

    assert turns(log) == TURNS[1:]
    assert "damaged at byte 1,024" in log.warnings[0]


def test_a_tar_that_is_cut_anywhere_says_so(log_of):
    for end in range(THREE.index(b"2.jsonl"), THREE.index(THIRD) + len(THIRD), 64):
        assert any("cut off" in warning for warning in log_of(THREE[:end]).warnings), end


def test_tars_joined_end_to_end_are_all_read(log_of):
    log = log_of(tarred({"a": FIRST}) + tarred({"b": SECOND, "c": THIRD}))

    assert (turns(log), log.warnings) == (TURNS, [])


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(
    "names", [("a", "a", "a"), ("a:1", "a_1", "a?1"), ("a", "./a", "../a"), ("a/b", "a", "a/b/c")]
)
def test_members_whose_names_collide_are_named_and_all_read(log_of, pack, names):
    members = SimpleNamespace(items=lambda: zip(names, (FIRST, SECOND, THIRD), strict=True))

    log = log_of(pack(members))

    assert turns(log) == TURNS
    assert len({call.file for call in log.calls}) == 3
    assert "collides" in log.warnings[0]


def test_a_damaged_member_costs_no_other(log_of):
    archive = zipped({"a": FIRST, "b": SECOND}, zipfile.ZIP_STORED)

    log = log_of(archive.replace(b"5000", b"9000"))

    assert turns(log) == [TURNS[1]]
    assert "a: not read" in log.warnings[0]


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (zipped({"log": LOG})[:-30], "cut off or damaged"),
        (b"PAR1 and no more", "cut off or damaged"),
        (zipped({}), "holds no file"),
    ],
    ids=["zip", "Parquet", "empty"],
)
def test_a_container_that_gives_nothing_says_why(log_of, content, reason):
    with pytest.raises(InputError, match=reason):
        log_of(content)


@pytest.mark.parametrize("pack", [zipped, tarred])
@pytest.mark.parametrize(("limit", "size"), [("MAX_BYTES", len(LOG)), ("MAX_FILES", 3)])
@pytest.mark.parametrize("short", [0, 1])
def test_members_past_a_limit_are_refused(log_of, monkeypatch, pack, limit, size, short):
    monkeypatch.setattr(folder, limit, size - short)

    log = log_of(pack({"a": FIRST, "b": SECOND, "c": THIRD}))

    assert len(log.calls) == 3 - short
    assert ["past the limit" in warning for warning in log.warnings] == [True] * short


def test_a_member_that_states_a_size_past_the_limit_is_refused_unread(log_of):
    large = tarfile.TarInfo("large")
    large.size = 2 * 2**30

    log = log_of(tarred({"log": LOG})[: 3 * tarfile.BLOCKSIZE] + large.tobuf())

    assert turns(log) == TURNS
    assert "limit of 2 GB" in log.warnings[0]


@pytest.mark.parametrize(("length", "calls"), [(2**20 - 99, 2), (2**20, 1)])
def test_a_tars_header_may_take_a_megabyte(log_of, length, calls):
    member = tarfile.TarInfo("b")
    member.size, member.pax_headers = len(SECOND), {"comment": "x" * length}
    first = tarred({"a": FIRST})[: 2 * tarfile.BLOCKSIZE]

    assert len(log_of(first + member.tobuf() + SECOND.ljust(2**11, b"\0")).calls) == calls


def test_what_a_compressed_member_expands_to_counts_too(log_of, monkeypatch):
    monkeypatch.setattr(folder, "MAX_BYTES", 2**20)

    log = log_of(zipped({"a.gz": gzip.compress(FIRST * 2**13), "b": SECOND}))

    assert turns(log) == [TURNS[1]]
    assert "a.gz: not read: it expands past the limit" in log.warnings[0]


def test_archives_may_lie_three_deep(log_of):
    three = zipped({"2": zipped({"3": zipped({"log": LOG})})})

    assert turns(log_of(three)) == TURNS
    with pytest.raises(InputError, match="3 archives deep"):
        log_of(zipped({"1": three}))


TIMES = {iso(turn.time): datetime.fromisoformat(iso(turn.time)[:-1]) for turn in TURNS}


def typed(rows):
    """As a data frame or a spreadsheet holds them: times as times, and numbers as floats."""
    return [[float(c) if isinstance(c, int) else TIMES.get(c, c) for c in row] for row in rows]


def parquet(table, **options):
    stream = io.BytesIO()
    pyarrow.parquet.write_table(table, stream, **options)
    return stream.getvalue()


def parquet_of(rows):
    header, *rows = typed(rows)
    return parquet(pyarrow.table(dict(zip(header, zip(*rows, strict=True), strict=True))))


def workbook(*sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"Week {number}")
        for row in typed(rows):
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("name", CSV)
@pytest.mark.parametrize("save", [parquet_of, workbook])
def test_a_table_gives_the_result_of_its_csv(log_of, name, save):
    def outcome(log):
        return [(c.line, c.model, c.route, c.labels, c.clues) for c in log.calls], log.warnings

    log = log_of(save(CSV[name]))

    assert turns(log) == TURNS
    assert outcome(log) == outcome(log_of(TEXTS[f"{name}.csv"]))


def test_parquets_zoned_times_blanks_and_categories_are_read(log_of):
    zoned = pyarrow.timestamp("ns", "Asia/Tokyo")
    table = {
        "ts": pyarrow.array([TURNS[0].time * 10**9 + 1], zoned),
        "model": pyarrow.array(["gpt-5"]).dictionary_encode(),
        "prompt_tokens": [5000],
        "cached_tokens": [float("nan")],
        "completion_tokens": [200],
        "team": [b"search"],
    }

    log = log_of(parquet(pyarrow.table(table)))

    assert turns(log) == TURNS[:1]
    assert (log.calls[0].usage.cache_known, log.calls[0].labels) == (False, {"team": "search"})


@pytest.mark.parametrize("name", ["exchange", "langsmith", "langfuse"])
def test_parquet_with_objects_in_its_cells_reads_like_json(log_of, name):
    assert turns(log_of(parquet(pyarrow.Table.from_pylist(JSON[name])))) == TURNS


def rows_of(*prompts):
    others = {"model": ["gpt-5"] * len(prompts), "completion_tokens": [9] * len(prompts)}
    return pyarrow.table({"prompt_tokens": prompts} | others)


def test_a_parquet_page_that_fails_its_checksum_is_refused(log_of):
    content = parquet(rows_of(4000, 5000, 6000), compression="none", write_page_checksum=True)
    assert len(log_of(content).calls) == 3

    with pytest.raises(InputError, match=r"log: not read: .*damaged.*checksum"):
        log_of(content.replace((5000).to_bytes(8, "little"), (5001).to_bytes(8, "little"), 1))


def test_parquet_past_the_limit_is_refused_before_it_is_unpacked(log_of, monkeypatch):
    content = parquet(rows_of(*[5000] * 10_000))
    monkeypatch.setattr(folder, "MAX_BYTES", 10_000 * len("5000,gpt-5,9\n") - 1)
    monkeypatch.setattr(folder.Folder, "add", lambda *_: pytest.fail("it was unpacked"))

    with pytest.raises(InputError, match="past the limit"):
        log_of(content)


def test_every_sheet_is_read_with_its_title_and_notes(log_of):
    header, first, *rest = CSV["usage"]

    log = log_of(workbook([["Usage"], [], header, [*first, None, "odd"]], [header, *rest]))

    assert (turns(log), log.warnings) == (TURNS, [])
    assert log.calls[0].source.endswith("Week 0:4")


@pytest.mark.parametrize(("save", "module"), [(parquet_of, "pyarrow"), (workbook, "openpyxl")])
def test_a_table_names_the_extra_that_it_needs(log_of, monkeypatch, save, module):
    content = save(CSV["usage"])
    monkeypatch.setitem(sys.modules, module, None)

    with pytest.raises(InputError, match=r"pip install 'coldspot\[tables\]'"):
        log_of(content)
