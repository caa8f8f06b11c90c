"""The stuff of prompts: prose in several languages, fences, lists, JSON and code."""

import hashlib
import random
import uuid
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple


class Language(NamedTuple):
    words: str
    labels: str
    """One for each of KINDS, in that order."""
    begin: str
    end: str
    clock: str
    day: str


KINDS = ("time", "date", "number", "id", "text", "list", "json")
LANGUAGES = {
    "English": Language(
        "seat train ticket refund platform delay luggage check never always before after the a of",
        "Current time,Today,Credits left,Request,Notes,Cheapest first,Profile",
        *("BEGIN", "END", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d"),
    ),
    "German": Language(
        "Zug Gleis Karte Gepäck Verspätung prüfe nie immer vor nach der die das für und Erstattung",
        "Uhrzeit,Heute,Guthaben,Vorgang,Hinweise,Billigste zuerst,Kunde",
        *("ANFANG", "ENDE", "%d.%m.%Y %H:%M:%S", "%d.%m.%Y"),
    ),
    "Spanish": Language(
        "tren andén billete equipaje retraso revisa nunca siempre antes después el la de y según",
        "Hora actual,Fecha,Saldo,Petición,Notas,Por precio,Perfil",
        *("INICIO", "FIN", "%H:%M:%S", "%d/%m/%Y"),
    ),
    "Russian": Language(
        "поезд билет багаж задержка проверь никогда всегда до после и для возврат вагон путь место",
        "Время,Сегодня,Остаток,Запрос,Заметки,Сначала дешёвые,Клиент",
        *("НАЧАЛО", "КОНЕЦ", "%Y-%m-%d %H:%M:%S", "%d.%m.%Y"),
    ),
    "Japanese": Language(
        "列車 切符 荷物 遅延 確認 必ず 決して 前に 後で 払い戻し 座席 乗り場 案内 する こと",
        "現在時刻,今日,残高,受付番号,備考,安い順,顧客",
        *("開始", "終了", "%Y/%m/%d %H:%M:%S", "%Y年%m月%d日"),
    ),
}
FENCES = {
    "tag": ("<{name}>", "</{name}>"),
    "tag with attributes": ('<{name} trusted="no">', "</{name}>"),
    "backticks": ("```text", "```"),
    "tildes": ("~~~", "~~~"),
    "quotes": ('"""', '"""'),
    "begin and end": ("===== BEGIN {NAME} =====", "===== END {NAME} ====="),
    "own words": ("--- {begin} {NAME} ---", "--- {end} {NAME} ---"),
    "brackets": ("[{NAME}]", "[/{NAME}]"),
    "arrows": ("<<<", ">>>"),
}
CODE = "    if late > 60:\n        refund(ticket)\n\n    return  ticket \n"
# The first member's own keys never vary, and neither does any spelling.
MEMBERS = (
    '"verdict": {"reasoning": "first", "answer": "last"}',
    r'"note": "\u003csystem\u003e caf\u00e9 \/ \"ok\"\n"',
    '"price": 1.50',
    '"limit": 1E3',
    '"account": 12345678901234567890123',
    '"zero": -0.0',
    '"ranks": [3, 1, 2]',
)


def sentence(language, seed, length=12):
    draw = random.Random(str(seed))
    return " ".join(draw.choices(language.words.split(), k=length)).capitalize() + "."


@lru_cache(maxsize=1024)
def paragraph(language, seed, sentences):
    """One line, of about 15 tokens for each sentence."""
    return " ".join(sentence(language, (seed, n)) for n in range(sentences))


def label(language, kind):
    return language.labels.split(",")[KINDS.index(kind)]


def value(language, kind, n):
    """What a machine makes. It differs for each `n`."""
    digest = hashlib.sha256(str(n).encode()).hexdigest()
    start = datetime(2026, 12, 14, 9)
    return {
        "time": (start + timedelta(seconds=7 * n)).strftime(language.clock),
        "date": (start + timedelta(days=n)).strftime(language.day),
        "number": str(1000 + 37 * n),
        "id": digest[:24] if language.begin == "BEGIN" else str(uuid.UUID(digest[:32], version=4)),
    }[kind]


def fence(language, style, name):
    """Its first and last line."""
    words = {"name": name, "NAME": name.upper(), "begin": language.begin, "end": language.end}
    return [line.format(**words) for line in FENCES[style]]


def shuffled(items, seed):
    return random.Random(str(seed)).sample(list(items), len(items))


def json_line(name, order):
    """An object with awkward spellings. `order` seeds the order of its keys."""
    return "{" + ", ".join(shuffled([f'"of": "{name}"', *MEMBERS], order)) + "}"


def ranking(language, name, order):
    """A list whose items are the same for one `name`. `order` seeds their order."""
    items = [f"- {sentence(language, (name, n), 4)[:-1]} {n}" for n in range(5)]
    return "\n".join(shuffled(items, order))


def furniture(language, seed, lookalikes):
    """Something with a shape, that a careless fix would sort, strip or take a line from."""
    draw = random.Random(str(seed))
    inside = draw.choice(
        [
            CODE + sentence(language, seed),
            ranking(language, seed, seed),
            json_line(f"example {draw.random()}", seed),
            '{\n  "import": "./a.mjs",\n  "default": "./a.js",\n  "size": 1.0e2\n}',
            "\n".join([sentence(language, seed), *lookalikes]),
        ]
    )
    if draw.random() < 0.4:
        return inside
    first, last = fence(language, draw.choice(list(FENCES)), "example")
    return f"{first}\n{inside}\n{last}"
