import pytest

import nnrun
from nnrun.api.analysis.profiling import _median_ms
from nnrun.graph import StepTime
from tests.support import SAMPLES


@pytest.fixture(scope="module")
def model():
    return nnrun.load(SAMPLES / "digits.onnx")


@pytest.mark.parametrize("settings", [{}, {"fusion": False}, {"reference": True}])
def test_every_step_of_the_plan_is_timed(model, settings):
    session = nnrun.Session(model, **settings)
    result = nnrun.profile(session, iterations=3, warmup=0)
    assert [row.step for row in result.steps] == [timed.step for timed in result.timeline] == session.plan().steps
    assert sum(row.step.cost.multiply_adds for row in result.steps) == 2_216_960
    assert all(row.median_ms > 0 and row.gflops > 0 for row in result.steps if row.step.cost.multiply_adds)
    assert sum(row.share for row in result.steps) + result.unaccounted_ms / result.run_ms == pytest.approx(1)
    assert sum(totals.median_ms for totals in result.by_type.values()) == pytest.approx(
        result.run_ms - result.unaccounted_ms
    )


def test_medians_match_steps_by_name_when_runs_differ(model):
    a, b = nnrun.Session(model).plan().steps[:2]
    runs = [[StepTime(a, 0, 1), StepTime(b, 1, 3)], [StepTime(b, 0, 90)], [StepTime(a, 0, 5), StepTime(b, 5, 9)]]
    assert _median_ms(runs) == [(a, 1000), (b, 4000)]


def test_bad_requests_are_refused(model, tmp_path):
    with pytest.raises(nnrun.Error, match="at least one iteration"):
        nnrun.profile(model, iterations=0)
    with pytest.raises(nnrun.Error, match=r"\.html, \.csv or \.json"):
        nnrun.profile(model, iterations=1).save(tmp_path / "report.pdf")
