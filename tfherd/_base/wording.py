"""Numbers as people read them."""

from rich.filesize import decimal


def size(byte_count: float) -> str:
    return decimal(int(byte_count))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {rest:02} s" if minutes else f"{rest} s"


def printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in str(text))
