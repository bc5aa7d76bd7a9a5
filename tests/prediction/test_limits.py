import numpy as np
import pytest

import study
from study.prediction.protocol import Training
from study.prediction.registry import make_predictor


@pytest.mark.parametrize(("name", "limit"), [("counts", 100_000_000), ("counts-plus", 40_000_000)])
def test_a_stream_past_the_limit_is_refused_before_any_work(name, limit):
    zeros = np.broadcast_to(np.int32(0), limit + 1)
    training = Training(study.Events.from_codes(zeros, zeros, zeros, 2), 10, lambda: iter(()), "strict", 0)
    with pytest.raises(study.StudyError, match=f"up to {limit:,}"):
        make_predictor(name).fit(training)
