import pytest

from ccrawl_dask.archive.budget import Budget


class Simulation:
    """Askers that each send whenever they are let, on a clock that only waiting moves."""

    def __init__(self, allowed, askers):
        self.now, self.allowed, self.sent = 0.0, allowed, []
        self.budget = Budget(lambda: self.now)
        self.wakes = [0.0] * askers

    def run(self, seconds):
        start, end = self.now, self.now + seconds
        while (wake := min(self.wakes)) < end:
            asker, self.now = self.wakes.index(wake), max(wake, self.now)
            granted, delay, _ = self.budget.turn("host", self.allowed)
            self.sent += [self.now + delay] * granted
            self.wakes[asker] = self.now + delay + 0.002
        self.now = end
        return sum(start <= time < end for time in self.sent) / seconds


@pytest.mark.parametrize("askers", [1, 2, 40])
def test_the_rate_does_not_depend_on_how_many_ask(askers):
    assert Simulation(20, askers).run(10) == pytest.approx(20, rel=0.01)


def test_an_idle_time_is_not_saved_up_for_a_burst():
    simulation = Simulation(10, 8)
    simulation.run(1)
    simulation.now = 100
    assert simulation.run(1) <= 11


def test_pushback_pauses_everyone_then_halves_the_rate_then_recovers():
    simulation = Simulation(20, 4)
    simulation.run(2)
    for _ in range(30):
        simulation.budget.slow_down("host", 20, 5)
    simulation.run(0.1)
    assert simulation.run(4.9) == 0
    assert simulation.run(1) == pytest.approx(10, abs=1)
    simulation.run(2)
    assert simulation.run(5) == pytest.approx(20, rel=0.02)


def test_an_unlimited_host_is_slowed_too_and_then_freed():
    simulation = Simulation(0, 1)
    assert simulation.run(1) > 400
    simulation.budget.slow_down("host", 0, 0)
    assert simulation.run(1) <= 22
    simulation.run(8)
    assert simulation.run(1) > 400


def test_hosts_have_budgets_of_their_own():
    budget = Budget(lambda: 0.0)
    assert [budget.turn(host, 1)[0] for host in "aab"] == [True, False, True]
