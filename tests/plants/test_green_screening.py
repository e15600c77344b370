"""The screening for melting, against the probes that include the hot spot."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from laserloop.plants import GreenSettings
from laserloop.plants.green.surface_peak import MIN_SCREENING_FRACTION, build_probes

SIZES_MM = st.floats(0.5, 30)
BEAMS = st.one_of(
    st.fixed_dictionaries(
        {"shape": st.sampled_from(["tem00", "tem01*", "disc"]), "diameter_mm": SIZES_MM}
    ),
    st.fixed_dictionaries(
        {"shape": st.just("rectangle"), "length_mm": SIZES_MM, "width_mm": SIZES_MM}
    ),
    st.fixed_dictionaries(
        {"shape": st.just("scanner"), "diameter_mm": st.floats(2, 8), "width_mm": st.floats(8, 30)}
    ),
)


def compute_min_fraction(beam, feed_mm_s, thickness_mm):
    """Return the minimum over the duration of a power step of the ratio of both peak rises."""
    table = {"beam": beam, "feed_mm_s": feed_mm_s, "thickness_mm": thickness_mm}
    conduction = GreenSettings.parse(table).conduction
    screened_k, exact_k = (
        build_probes(conduction, 0.01, 4096, is_screening).rises.cumsum(axis=1).max(axis=0)
        for is_screening in (True, False)
    )
    return np.min(screened_k / exact_k)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(BEAMS, st.sampled_from([0, 2, 10, 50, 300]), st.sampled_from([None, 1, 5]))
def test_screening_rise_exceeds_min_fraction_of_peak(beam, feed_mm_s, thickness_mm):
    assert compute_min_fraction(beam, feed_mm_s, thickness_mm) > MIN_SCREENING_FRACTION
