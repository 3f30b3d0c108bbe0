from storystate.loops import REMEMBERED_FAILURES, should_log


def test_a_failure_is_logged_once_and_only_so_many_are_remembered():
    assert [should_log("wake", "first") for _ in range(2)] == [True, False]
    assert all(should_log("wake", number) for number in range(REMEMBERED_FAILURES))
    assert should_log("wake", "first")
