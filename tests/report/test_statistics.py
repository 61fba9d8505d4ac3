import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from lit_metarl.report.statistics import aggregate, band, interquartile_mean, mean, probability_of_improvement


def scores(tasks):
    """Whole numbers, so that there are ties."""
    return arrays(float, st.tuples(st.integers(1, 7), st.just(tasks)), elements=st.integers(-5, 5))


@given(st.integers(1, 6).flatmap(lambda tasks: st.tuples(scores(tasks), scores(tasks))))
def test_the_estimates_are_scipys(pair):
    ours, theirs = pair
    assert aggregate(ours, mean).value == pytest.approx(ours.mean())
    assert aggregate(ours, interquartile_mean).value == pytest.approx(stats.trim_mean(ours, 0.25, axis=None))
    expected = stats.mannwhitneyu(ours, theirs, method="asymptotic").statistic.mean() / len(ours) / len(theirs)
    assert probability_of_improvement(ours, theirs).value == pytest.approx(expected)


def scipys_interval(samples, statistic):
    """SciPy resamples each sample on its own, so with one per task it stratifies."""
    return stats.bootstrap(samples, statistic, n_resamples=20_000, method="percentile", rng=0).confidence_interval


def assert_near(estimate, interval):
    """Within what 2,000 resamples leave to chance."""
    assert estimate[1:] == pytest.approx(tuple(interval), abs=0.05 * (interval.high - interval.low))


@pytest.mark.parametrize(("statistic", "cut"), [(mean, 0), (interquartile_mean, 0.25)])
def test_the_intervals_are_scipys_stratified_ones(statistic, cut):
    # Tasks differ far more than runs, so an interval that ignored the strata would be much wider.
    own = np.random.default_rng(0).normal(size=(5, 8)) + 10 * np.arange(8)
    interval = scipys_interval(own.T, lambda *tasks, axis: stats.trim_mean(np.concatenate(tasks, axis), cut, axis))
    assert_near(aggregate(own, statistic), interval)


def test_the_interval_of_the_probability_is_scipys():
    generator = np.random.default_rng(1)
    ours, theirs = generator.normal(0.5, size=(5, 6)), generator.normal(size=(4, 6))

    def chance(*tasks, axis):
        pairs = zip(tasks[:6], tasks[6:], strict=True)
        return sum(stats.mannwhitneyu(*pair, axis=axis, method="asymptotic").statistic for pair in pairs) / (6 * 5 * 4)

    assert_near(probability_of_improvement(ours, theirs), scipys_interval([*ours.T, *theirs.T], chance))


def test_a_band_covers_the_runs_that_got_so_far_and_one_run_has_none():
    curves = np.random.default_rng(2).normal(size=(12, 4))
    curves[9:, 1], curves[1:, 2], curves[:, 3] = np.nan, np.nan, np.nan
    centre, low, high = band(curves)
    for point, runs in enumerate([12, 9]):
        assert centre[point] == pytest.approx(curves[:runs, point].mean())
        assert_near((centre[point], low[point], high[point]), scipys_interval([curves[:runs, point]], np.mean))
    assert centre[2] == curves[0, 2]
    assert np.isnan([low[2], high[2], centre[3], *aggregate(curves[:1, :2], mean)[1:]]).all()
