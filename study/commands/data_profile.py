"""An encoded dataset's fields and splits as lines of text."""

from collections.abc import Iterator

from data.dataset import Profile


def profile_lines(profile: Profile) -> Iterator[str]:
    width = max(len("validation"), *(len(field.name) for field in profile.fields))
    yield f"{'field':{width}}  {'role':12}  {'size':>10}  unknown in validation"
    for field in profile.fields:
        yield f"{field.name:{width}}  {field.role:12}  {field.size:10,}  {field.unknown_share:.2%}"
    for column, reason in profile.left_out.items():
        yield f"{column:{width}}  left out: {reason}"
    yield f"\n{'split':{width}}  {'rows':>12}  {'positives':>10}  positive rate"
    for split in profile.splits:
        weighted = split.weighted_positive_rate
        note = "" if weighted is None else f" of the rows, {weighted:.2%} by weight"
        counts = f"{split.rows:12,}  {split.positives:10,}"
        yield f"{split.name:{width}}  {counts}  {split.positive_rate:.2%}{note}"
