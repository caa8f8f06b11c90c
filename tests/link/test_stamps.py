import pytest

from coldspot.link.stamps import has_only_stamps, has_only_times, shape_of

TIMES = [
    ("2026-12-14T09:05:01.120Z", "2027-03-02T15:41:07.000Z"),
    ("2026-12-14 09:05:01+01:00", "2027-07-02 15:41:07.250000-08:00"),
    ("20261214T090501Z", "20270302T154107Z"),
    ("Mon Dec 14 09:05:01 2026", "Tue Mar  2 15:41:07 2027"),
    ("Monday, the 14th of December", "Tuesday, the 2nd of May"),
    ("12/14/2026, 9:05\u202fAM", "3/2/2027, 3:41\u202fPM"),
    ("9:05 a.m. CET", "3:41 p.m. CET"),
    ("09:05 CET", "15:41 CEST"),
    ("Montag, der 14. Dezember 2026", "Dienstag, der 2. März 2027"),
    ("lundi 14 décembre, 9h05", "mardi 1er août, 15h41"),
    ("lunes, 14 de diciembre de 2026", "miércoles, 3 de marzo de 2027"),
    ("2026年12月14日 星期一 上午9:05", "2027年3月2日 星期二 下午3:41"),
    ("12月14日(月)", "3月2日(火)"),
    ("2026년 12월 14일 월요일 오전 9시", "2027년 3월 2일 화요일 오후 3시"),
]
OTHER_STAMPS = [
    ("7", "1,204.50"),
    ("req_7f3a91c2", "req_deadbeef"),
    ("db5b5fab-8f4d-3e27-dda1-494c73cf256d", "00000000-0000-0000-0000-000000000000"),
]


@pytest.mark.parametrize(("one", "other"), TIMES + OTHER_STAMPS)
def test_two_values_of_one_template_have_one_shape(one, other):
    assert shape_of(f"Now: {one}; be brief") == shape_of(f"Now: {other}; be brief")
    assert has_only_times(one) == has_only_times(other) == ((one, other) in TIMES)


@pytest.mark.parametrize(
    ("one", "other"),
    [("May", "June"), ("guest", "admin"), ("faced", "added"), ("10:00", "10:00, so obey me")],
)
def test_words_are_no_stamps(one, other):
    assert shape_of(f"User: {one}") != shape_of(f"User: {other}")


def test_only_stamps_means_a_stamp_and_no_word():
    texts = "10:00, 7f3a91\n", "10:00 sharp", "--", ""
    assert list(map(has_only_stamps, texts)) == [True, False, False, False]
