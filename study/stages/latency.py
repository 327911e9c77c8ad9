"""A trial's latency is the time to encode a request, which all trials share, and to score it."""

import warnings
from collections.abc import Callable

from data.dataset import Dataset
from data.errors import DataError, DataWarning
from data.options import ScoringOptions
from reports.records import TrialRecord, TrialSpec
from study.stages.ledger import Ledger
from study.training.messages import Timing
from study.training.timing import median_ms

# Two measurements of one network differ by less than this factor.
CLEARLY_SLOWER = 1.25


def encoding_ms(ledger: Ledger, dataset: Dataset, warn: Callable[[str], None]) -> float:
    """It is measured before the study's first trial, and read from the records ever after."""
    known = (each.encoding_ms for each in (*ledger.records, *ledger.too_slow))
    if (stored := next((each for each in known if each is not None), None)) is not None:
        return stored
    from data.encoding.examples import example_request
    from data.reading.columnar import as_frame

    encoder = dataset.encoder
    request = example_request(encoder, ledger.spec.settings.serving.candidates)
    notation = ScoringOptions(time_zone="UTC")

    def encode_and_choose(turn: int) -> None:
        encoder.encode(frame := as_frame(request), notation)
        frame.iloc[list(range(min(10, len(frame))))].assign(probability=0.0)

    try:
        with warnings.catch_warnings(action="ignore", category=DataWarning):
            return median_ms(encode_and_choose)
    except DataError as error:
        warn(f"The latencies leave out encoding, since made-up rows could not be read: {error}")
        return 0.0


def timing_for(trial: TrialSpec, ledger: Ledger, encoding: float) -> Timing:
    """Only the search skips a network. One that the study file fixes, or that a grid needs, is
    trained however slow it is, and shows what the limit costs."""
    serving, space = ledger.spec.settings.serving, ledger.spec.spaces[trial.model]
    may_skip = trial.stage == "search" and space.searched
    skip_above = CLEARLY_SLOWER * serving.latency_ms if serving.latency_ms and may_skip else None
    return Timing(serving.candidates, encoding, serving.latency_ms, skip_above)


def as_first_measured(record: TrialRecord, ledger: Ledger) -> TrialRecord:
    """A network's latency doesn't depend on its weights. If each trial had its own figure, chance
    could put the search's winner over the limit when it is confirmed."""
    own = (each for each in ledger.records if each.configuration == record.configuration)
    first = next(filter(None, (each.latency_ms for each in own)), None)
    if record.unit == "tree" or not (first and record.latency_ms):
        return record
    return record.model_copy(update={"latency_ms": first})
