import pytest

from benchmarks import s3_budget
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


def simulated(refuses, host=s3_budget.S3):
    simulation = s3_budget.Simulation(host, 4, refuses)
    simulation.run(3)
    return simulation


def test_scattered_503s_cost_s3_little_and_https_as_much_as_ever():
    offered = simulated(s3_budget.at_random(0)).run(5)[1]
    assert simulated(s3_budget.at_random(0.001)).run(5)[1] > 0.8 * offered
    assert simulated(s3_budget.at_random(0.001), s3_budget.HTTPS).run(5)[1] < 0.2 * offered


def test_sustained_503s_slow_even_a_worker_that_got_none_until_they_end():
    simulation = simulated(s3_budget.at_random(0))
    offered = simulation.run(1)[0]
    simulation.refuses = s3_budget.at_random(0.5)
    simulation.run(5)
    assert simulation.run(2)[0] < offered / 50
    assert simulation.budget.turn(s3_budget.S3, 0)[2] == 0
    simulation.refuses = s3_budget.at_random(0)
    simulation.run(20)
    assert simulation.run(2)[1] > 0.95 * offered


def test_a_claim_to_resolve_a_file_outlasts_a_pause_but_not_a_dead_worker():
    now, url = [0.0], "https://hub.example/a"
    budget = Budget(lambda: now[0])
    assert budget.target(url, None) == (url, True)
    budget.slow_down("https://hub.example", 0, 300)
    now[0] = 305
    assert budget.target(url, None) == (None, False)
    now[0] = 315
    assert budget.target(url, None) == (url, True)
