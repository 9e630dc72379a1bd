import pytest

from gradsense.agent.stopping import Budget


@pytest.mark.parametrize(
    ("limit", "backwards", "steps", "seconds", "has_optimizer", "spent"),
    [
        (None, 0, 0, 100, False, False),  # a replay buffer is still filling
        (None, 999, 999, 9, True, False),
        (None, 1000, 1000, 1, True, True),
        (None, 3, 3, 10, True, True),
        (None, 119, 2, 60, True, False),  # 40 backwards to an update
        (None, 39, 0, 60, True, False),
        (None, 1000, 0, 1, True, True),  # the optimizer is never stepped
        (None, 3, 0, 10, False, True),
        (None, 2, 0, 60, False, False),
        (5, 39, 0, 1, True, False),
        (5, 5, 5, 0, True, True),
        (5, 5, 0, 0, False, True),
        (5000, 4000, 4000, 60, True, False),
    ],
)
def test_when_a_probe_has_seen_enough(limit, backwards, steps, seconds, has_optimizer, spent):
    budget = Budget(limit)
    for _ in range(backwards):
        budget.count_backward(now=500)
    budget.steps = steps
    assert budget.is_spent(500 + seconds, has_optimizer) is spent


def test_a_limit_counts_steps_however_many_backward_passes_a_closure_takes():
    budget = Budget(2)
    for _ in range(5000):
        budget.count_backward(0.0)
    assert not budget.is_spent(0.0, True, is_in_closure=True)
    budget.steps = 2
    assert budget.is_spent(0.0, True, is_in_closure=True)
