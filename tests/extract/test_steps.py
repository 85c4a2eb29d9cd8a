"""Pages that are converted together give what each gives alone."""

from ccrawl_dask.errors import UnreadableError
from ccrawl_dask.extract.child import each
from ccrawl_dask.extract.convert import Conversion, convert, convert_in_steps
from ccrawl_dask.extract.steps import finish_together


def test_each_step_is_taken_by_all_before_the_next():
    taken = []

    def work(name, steps):
        for step in range(steps):
            taken.append(f"{name}{step}")
            yield
        return name

    assert finish_together([work("a", 3), work("b", 0), work("c", 2)]) == ["a", "b", "c"]
    assert taken == ["a0", "c0", "a1", "c1", "a2"]


def test_a_page_that_fails_at_any_step_leaves_the_others_as_they_are_alone():
    english = b"<title>Tides</title><h1>Tides</h1><p>" + b"The sea comes in twice a day. " * 30
    german = "<h1>Ebbe</h1><ul><li>" + "Das Meer kommt zweimal täglich zurück. " * 30
    bodies = [b"\x89PNG\r\n", english, b"<div>" * 100_000, german.encode(), b"<p></p>"]
    calls = [(body, "https://a.example/", "text/html", Conversion()) for body in bodies]
    results = each(convert_in_steps, calls)
    assert all(isinstance(result, UnreadableError) for result in results[::2])
    assert [result.reason for result in results[::2]] == ["binary", "too_complex", "empty"]
    assert results[1::2] == [convert(*call) for call in calls[1::2]]
    assert [result.language for result in results[1::2]] == ["eng", "deu"]
