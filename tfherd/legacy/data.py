"""How `prepare` listed classes before it counted them by split."""

from collections import Counter

from tfherd._base import events, wording

_CLASSES_AT_EACH_END = 5


def tell_classes(counts: Counter[str]) -> None:
    listed = [f"{name} ({count:,})" for name, count in counts.most_common()]
    if len(listed) > 2 * _CLASSES_AT_EACH_END:
        listed[_CLASSES_AT_EACH_END:-_CLASSES_AT_EACH_END] = ["..."]
    events.say("Classes", wording.printable(", ".join(listed)))
