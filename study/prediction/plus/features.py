"""The features of `counts-plus`: a few for screening every candidate, and many for those that pass.

None depends on a node's id, on the unit of time, or on the other candidates.
"""

from study.prediction.counts.features import feature_rows
from study.prediction.plus.traces import DEPTH


def _named(group: str, prefix: str, names: str) -> dict[str, str]:
    return {f"{prefix}_{name}": group for name in names.split()}


_TRACE = "age age_before age_first count burst moments decayed_1 decayed_2 decayed_3 decayed_4"
_NODE = f"{_TRACE} partners lag"
_HABITS = "last_partner_count novelty replying partner_count partner_age pair_age pace"
_ROLES = ("source_sent", "source_received", "candidate_sent", "candidate_received")
_PAIR = f"{_TRACE} source_steps destination_steps step_decayed_1 step_decayed_2"

# Each feature's group, in the order in which `screen` and `detail` write them.
SCREENING = (
    dict.fromkeys(feature_rows(DEPTH, 0), "paper")
    | _named(
        "activity", "destination", "received_freshness sent_freshness received_count trend unseen is_source"
    )
    | _named("neighbours", "common", "exist rare recent")
    | _named("pair", "pair", "exists freshness step_freshness is_now")
    | _named("replies", "reply", "exists freshness owed")
)
DETAILS = (
    {
        name: group
        for role in _ROLES
        for name, group in (_named("activity", role, _NODE) | _named("habits", role, _HABITS)).items()
    }
    | _named("pair", "forward", _PAIR)
    | _named("replies", "backward", _PAIR)
    | _named("neighbours", "path", "both_age far_age three_rare three_recent three_carriers")
    | _named("sequences", "own_step", "count age")
    | _named("sequences", "any_step", "count age")
    | _named("sequences", "own_two_steps", "count age")
    | _named("sequences", "any_two_steps", "count age")
    | _named("sequences", "latest", "count companions transition_back cooccurrence cooccurrence_back")
    | _named("pair", "forward_to", "before source_sent candidate_received")
    | _named("replies", "backward_to", "forward candidate_sent source_received")
    | _named("activity", "apart", "first_source first_latest received_latest sent_latest sent_source")
)
FEATURES = SCREENING | DETAILS
# What `describe_tail` writes after the screening features.
TAIL = (
    *SCREENING,
    *(
        f"candidate_received_{name}"
        for name in ("burst", "age_first", "lag", "replying", "partner_count", "pair_age")
    ),
    *(f"candidate_sent_{name}" for name in ("lag", "replying", "pair_age")),
    "path_three_rare",
)
SCREENED, PAPER = len(SCREENING), len(feature_rows(DEPTH, 0))
