"""What `evaluate`, `predict` and `export` print."""

import json
from collections import Counter

from _tfherd_shared.records import Document
from tfherd._base import wording
from tfherd._base.wording import printable
from tfherd._report.status import table

_MOST_CLASSES_LISTED = 50
_MOST_SKIPPED_LISTED = 20
_MOST_MISTAKES_LISTED = 10
_WIDEST_CELL = 60


def evaluation(results: Document) -> str:
    if "mAP" in results:
        listed = _by_class(results["classes"], "AP", {"objects": ",", "AP": ".3f", "AP_2007": ".3f"})
        scores = "mAP {mAP:.3f} at IoU 0.5 ({mAP_2007:.3f} by 11 points), loss {loss:.4f}".format_map(results)
    elif "top1" in results:
        columns = {"examples": ",", "correct": ",", "recall": ".1%", "precision": ".1%"}
        listed = _by_class(results["classes"], "recall", columns)
        scores = "top-1 {top1:.2%}, top-5 {top5:.2%}, loss {loss:.4f}".format_map(results)
    else:
        listed, scores = "", ", ".join(f"{name} {value:.4f}" for name, value in results["metrics"].items())
    examples = wording.counted(results["examples"], f"{results['split']} example")
    mistakes = _mistaken_texts(results.get("mistakes", []))
    return f"{listed}{mistakes}{results['checkpoint']} on {examples}: {scores}"


def _mistaken_texts(mistakes: list[Document]) -> str:
    """Pictures are drawn instead."""
    rows = [
        [
            *map(
                printable,
                (each["true"], each["given"], format(each["probability"], ".1%"), _cut(each["text"].strip())),
            )
        ]
        for each in mistakes[:_MOST_MISTAKES_LISTED]
        if "text" in each
    ]
    return f"{table(['TRUE', 'GIVEN', 'PROBABILITY', 'WORST MISTAKES'], rows)}\n\n" if rows else ""


def _by_class(classes: list[Document], score: str, columns: dict[str, str]) -> str:
    """`columns` are keys, with their formats."""
    note = ""
    if len(classes) > _MOST_CLASSES_LISTED:
        tested = [each for each in classes if each[score] is not None]
        weakest = sorted(tested, key=lambda each: each[score])[:_MOST_CLASSES_LISTED]
        classes, note = weakest, f"\nThese are the {len(weakest)} weakest of {len(classes):,} classes."
    rows = [
        [
            printable(each["name"]),
            *("-" if each[key] is None else f"{each[key]:{form}}" for key, form in columns.items()),
        ]
        for each in classes
    ]
    return f"{table(['CLASS', *map(str.upper, columns)], rows)}{note}\n\n"


def predictions(results: Document) -> str:
    entries = results["predictions"]
    if "objects" in entries[0]:
        header, rows = ["OBJECTS"], [[_objects(each["objects"])] for each in entries]
    elif all("top5" in each for each in entries):
        header, rows = ["CLASS", "PROBABILITY", "NEXT"], [_likeliest(each["top5"]) for each in entries]
    else:
        header = [name.upper() for name in entries[0]["outputs"]]
        rows = [[_output(value) for value in each["outputs"].values()] for each in entries]
    if any("text" in each for each in entries):
        header.append("TEXT")
        rows = [[*row, _cut(each.get("text", "").strip())] for row, each in zip(rows, entries, strict=True)]
    rows = [[*map(printable, [_place(each), *row])] for each, row in zip(entries, rows, strict=True)]
    return table(["FILE", *header], rows)


def _place(entry: Document) -> str:
    form = "{file}:{line}" if "line" in entry else "{file}[{row}]" if "row" in entry else "{file}"
    return form.format_map(entry)


def _likeliest(top: list[Document]) -> list[str]:
    then = "".join(f"{second['name']} ({second['probability']:.1%})" for second in top[1:2])
    return [top[0]["name"], f"{top[0]['probability']:.1%}", then]


def _objects(objects: list[Document]) -> str:
    counts = Counter(each["name"] for each in objects)
    return ", ".join(f"{count} {name}" for name, count in counts.most_common()) or "none"


def _output(value: object) -> str:
    rounded = json.loads(json.dumps(value), parse_float=lambda text: float(f"{float(text):.4g}"))
    return _cut(str(rounded))


def _cut(text: str) -> str:
    return text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..."


def unlabelled(skipped: list[dict[str, str]]) -> str:
    if not skipped:
        return "There are no files to label. Name some, or a folder that holds some."
    lines = [printable(f"  {each['file']}: {each['reason']}") for each in skipped[:_MOST_SKIPPED_LISTED]]
    lines += ["  ..."] if skipped[_MOST_SKIPPED_LISTED:] else []
    return "\n".join([f"{wording.counted(len(skipped), 'file')} could not be labelled:", *lines])


def exports(model: Document) -> str:
    rows = [
        [each["file"], wording.size(each["bytes"]), _check(each["check"])]
        for each in model["exports"].values()
    ]
    first = next(iter(model["exports"].values()))
    ends = [
        f"{side[:-1].capitalize():8}{end['name']}, {end['dtype']} {str(end['shape']).replace('None', '?')}"
        + (", scale {scale:.6g}, zero point {zero_point}".format_map(end) if "scale" in end else "")
        for side in ("inputs", "outputs")
        for end in first[side]
    ]
    listed = table(["FILE", "SIZE", f"AGAINST {model['checkpoint']}"], rows)
    others = [f"These are of {first['file']}; model.json has those of each file."] * (len(rows) > 1)
    return "\n".join([listed, "", *map(printable, ends), *others])


def _check(check: Document) -> str:
    examples = wording.counted(check["examples"], "example" if check["real"] else "random input")
    if "metric" in check:
        return f"{check['metric']} {check['export']:.1%} (was {check['checkpoint']:.1%}) on {examples}"
    if "mean_error" in check:
        return f"mean error {check['mean_error']:.2%} of the outputs' range on {examples}"
    return (
        f"differs by at most {check['difference']:.1e} on {examples}"
        if check["difference"]
        else f"the same on {examples}"
    )
