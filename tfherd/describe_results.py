"""What `evaluate` and `predict` print."""

from tfherd import wording
from tfherd.describe import table
from tfherd.facts import Document

_MOST_CLASSES_LISTED = 50
_MOST_SKIPPED_LISTED = 20


def evaluation(results: Document) -> str:
    classes, note = results["classes"], ""
    if len(classes) > _MOST_CLASSES_LISTED:
        tested = [each for each in classes if each["examples"]]
        classes = sorted(tested, key=lambda each: each["recall"])[:_MOST_CLASSES_LISTED]
        note = f"\nThese are the {len(classes)} weakest of {len(results['classes']):,} classes."
    rows = [
        (
            _printable(each["name"]),
            *(f"{each[key]:,}" for key in ("examples", "correct")),
            *("-" if each[key] is None else f"{each[key]:.1%}" for key in ("recall", "precision")),
        )
        for each in classes
    ]
    return (
        f"{table(('CLASS', 'EXAMPLES', 'CORRECT', 'RECALL', 'PRECISION'), rows)}{note}\n\n"
        f"{results['checkpoint']} on {wording.counted(results['examples'], results['split'] + ' example')}: "
        f"top-1 {results['top1']:.2%}, top-5 {results['top5']:.2%}, loss {results['loss']:.4f}"
    )


def predictions(results: Document) -> str:
    def row(prediction: Document) -> list[str]:
        first, *others = prediction["top5"]
        then = "".join(f"{second['name']} ({second['probability']:.1%})" for second in others[:1])
        return [*map(_printable, (prediction["file"], first["name"], f"{first['probability']:.1%}", then))]

    return table(("FILE", "CLASS", "PROBABILITY", "NEXT"), [row(each) for each in results["predictions"]])


def unlabelled(skipped: list[dict[str, str]]) -> str:
    if not skipped:
        return "There are no pictures to label. Name picture files, or a folder that holds some."
    lines = [f"  {_printable(each['file'])}: {each['reason']}" for each in skipped[:_MOST_SKIPPED_LISTED]]
    lines += ["  ..."] if skipped[_MOST_SKIPPED_LISTED:] else []
    return "\n".join([f"{wording.counted(len(skipped), 'file')} could not be labelled:", *lines])


def _printable(text: object) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in str(text))
