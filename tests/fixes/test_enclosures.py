import pytest

from coldspot.fixes.enclosures import enclosures


def is_enclosed(text):
    return any(start < text.index("HERE.") < stop for start, stop, _ in enclosures(text))


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ('<mail from="a">', "</MAIL>"),
        ("<mail>", "It is never closed."),
        ("<mail>\n</mail>", "</mail>"),
        ("[mail]", "[/mail]"),
        ("{", "}"),
        ("```text", "```"),
        ("'''", "'''"),
        ('She wrote "Hello.', 'Goodbye."'),
        ("Elle écrit « Bonjour.", "Adieu. »"),
        ("=== BEGIN MAIL ===", "=== END MAIL ==="),
        ("BEGIN MAIL", "It is never closed."),
        ("-----", "-----"),
        ("DÉBUT DU MESSAGE", "FIN DU MESSAGE"),
    ],
)
def test_text_between_these_is_enclosed(above, below):
    assert is_enclosed(f"Read it.\n{above}\nHERE.\n{below}\nAnswer it.")


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("<role>Help.</role>", "<rules>Be kind.</rules>"),
        ("Think in <thinking> tags.", "Be kind."),
        ("<br/>", "<br/>"),
        ("[a]\n[/a]", "[b]\n[/b]"),
        ("```\none\n```", "```\ntwo\n```"),
        ('Say "yes".', 'Never say "no".'),
        ('A 5" nail.', 'A 6" nail.'),
        ("Start by greeting the customer", "Be kind."),
        ("### Role", "### Rules"),
        ("Role\n----", "Rules\n-----"),
    ],
)
def test_text_between_these_is_free(above, below):
    assert not is_enclosed(f"Read it.\n{above}\nHERE.\n{below}\nAnswer it.")


def test_a_long_sentence_is_no_label_of_a_fence():
    rule = "NEVER " + "PROMISE A REFUND, A DISCOUNT OR A DATE, " * 4

    assert not is_enclosed(f"Read it.\n{rule}\nHERE.\n{rule}\nAnswer it.")
