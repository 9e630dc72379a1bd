import pytest

from gradsense.flow.stack import with_deep_stack

resource = pytest.importorskip("resource")


def descend(depth):
    return depth and descend(depth - 1) + 1


def test_deep_calls_do_not_map_memory_again_and_again():
    @with_deep_stack
    def page_faults(descents):
        before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
        assert all(descend(2000) == 2000 for _ in range(descents))
        return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

    assert page_faults(200) < 1000  # about 8,000 on an ordinary stack
