import asyncio

from storystate.fairness.slots import Slots


def fill(slots, tenant, cap=1000):
    while slots.take(tenant, cap):
        pass
    return slots.held_by(tenant)


def test_twenty_tenants_that_take_all_they_can_leave_room_for_another():
    slots = Slots(256)
    assert [fill(slots, f"hog {number}") for number in range(20)][:3] == [192, 8, 7]
    assert slots.take("neighbour", 1)


def test_a_tenant_stops_at_its_cap():
    assert fill(Slots(256), "tenant", cap=64) == 64


def test_tenants_that_hold_as_many_take_turns_and_each_keeps_its_order():
    served = []

    async def use(slots, name):
        async with slots.hold(name[0], 1):
            served.append(name)
            await asyncio.sleep(0)

    async def scenario():
        slots = Slots(1)
        await asyncio.gather(*(use(slots, name) for name in ["x1", "a1", "a2", "a3", "b1", "b2", "c1"]))

    asyncio.run(scenario())
    assert served == ["x1", "a1", "b1", "c1", "a2", "b2", "a3"]


def test_a_free_slot_goes_to_the_waiting_tenant_that_holds_the_fewest():
    async def scenario():
        slots = Slots(3)
        assert [slots.take(tenant, 3) for tenant in ("busy", "other", "other")] == [True] * 3
        waiters = [asyncio.create_task(slots.wait(tenant, 3)) for tenant in ("busy", "idle")]
        await asyncio.sleep(0)
        slots.give_back("other")
        await asyncio.wait(waiters, return_when=asyncio.FIRST_COMPLETED)
        return slots.held_by("busy"), slots.held_by("idle")

    assert asyncio.run(scenario()) == (1, 1)


def test_nobody_passes_a_waiter_of_its_own_tenant_after_the_cap_was_raised():
    async def scenario():
        slots = Slots(256)
        fill(slots, "tenant", cap=1)
        waiter = asyncio.create_task(slots.wait("tenant", 1))
        await asyncio.sleep(0)
        assert not slots.take("tenant", 2)
        waiter.cancel()

    asyncio.run(scenario())


def test_a_waiter_that_gives_up_before_or_after_its_grant_leaves_the_slot_to_the_next():
    async def scenario():
        slots = Slots(1)
        fill(slots, "holder")
        before, after, patient = (asyncio.create_task(slots.wait(tenant, 1)) for tenant in "abc")
        await asyncio.sleep(0)
        before.cancel()
        await asyncio.wait([before])
        slots.give_back("holder")
        after.cancel()
        await asyncio.wait_for(patient, 10)
        return [slots.held_by(tenant) for tenant in "abc"]

    assert asyncio.run(scenario()) == [0, 0, 1]
