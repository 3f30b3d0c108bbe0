import asyncio

import pytest

from storystate.api.rooms import Claim, Holder, Room
from storystate.errors import Throttled

ANN, BOB, CY = map(Holder, ("ann", "bob", "cy"))


async def asking(room, holder, size):
    """The claim, once it has been granted or has begun to wait."""
    claim = Claim(room, holder)
    claim.task = asyncio.create_task(claim.take(size))
    await asyncio.sleep(0)
    return claim


def in_a_loop(test):
    def run():
        asyncio.run(test(Room(160, patience=60)))

    return run


@in_a_loop
async def test_a_tenant_waits_at_half_of_the_room_and_another_does_not(room):
    first, second, other = [await asking(room, holder, 60) for holder in (ANN, ANN, BOB)]
    assert (first.size, second.size, other.size) == (60, 0, 60)
    first.hold(0)
    await second.task
    assert room.used == 120


@in_a_loop
async def test_a_request_larger_than_the_room_gets_in_and_small_ones_do_not_starve_it(room):
    first, huge, small = [await asking(room, ANN, size) for size in (10, 1000, 10)]
    assert (huge.size, small.size) == (0, 0)
    first.hold(0)
    assert (huge.size, small.size) == (1000, 0)


@in_a_loop
async def test_the_tenant_that_holds_least_is_let_in_first(room):
    own, filling = await asking(room, ANN, 10), await asking(room, CY, 200)
    earlier, later = await asking(room, ANN, 60), await asking(room, BOB, 200)
    assert room.is_short_for(filling)
    filling.hold(0)
    assert (own.size, earlier.size, later.size) == (10, 0, 200)


@in_a_loop
async def test_two_tenants_that_fill_the_room_do_not_keep_out_one_that_asks_for_little(room):
    claims = [await asking(room, *asked) for asked in ((ANN, 150), (BOB, 150), (CY, 30), (CY, 30))]
    assert [claim.size for claim in claims] == [150, 150, 30, 0]


@in_a_loop
async def test_a_token_cannot_take_what_the_tenants_other_users_need(room):
    users = Holder("ann", "one"), Holder("ann", "one"), Holder("ann", "two")
    assert [(await asking(room, user, 8)).size for user in users] == [8, 0, 8]


@in_a_loop
async def test_one_that_stops_waiting_makes_way_and_holds_nothing(room):
    _, gone, next_one = [await asking(room, ANN, size) for size in (10, 80, 10)]
    gone.task.cancel()
    await next_one.task
    assert room.used == 20


def test_a_wait_ends_in_a_refusal_that_names_the_setting():
    async def wait_twice(room):
        for _ in range(2):
            await Claim(room, ANN).take(80)

    with pytest.raises(Throttled, match="BYTES_IN_FLIGHT"):
        asyncio.run(wait_twice(Room(160, patience=0.01)))


@in_a_loop
async def test_a_slow_client_that_holds_little_is_not_hurried_for_those_that_fill_the_room(room):
    filling, _, slow = [await asking(room, *asked) for asked in ((ANN, 150), (BOB, 150), (CY, 5))]
    assert not room.is_short_for(slow)
    waiting = await asking(room, Holder("di"), 100)
    assert (waiting.size, room.is_short_for(filling), room.is_short_for(slow)) == (0, True, False)


@in_a_loop
async def test_those_that_hold_little_are_hurried_if_they_fill_the_room_by_themselves(room):
    *crowd, waiting = [
        await asking(room, Holder(name), size) for name, size in zip("abcdef", [40] * 5 + [100], strict=True)
    ]
    assert waiting.size == 0
    assert all(map(room.is_short_for, crowd))
