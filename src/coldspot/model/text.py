"""Text from a log, made safe to show."""


def plain(text: str) -> str:
    """One printable line. Controls, bidi marks and lone surrogates are spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
