from concurrent.futures import ThreadPoolExecutor

from tfherd._context.state import State
from tfherd._context.store import Field, Store


class One(Store):
    count = Field[int]()


class Another(Store):
    count = Field[int]()


def test_values_of_other_stores_and_keys_are_apart(tmp_path):
    One(tmp_path, "a").count.write(1)
    assert [
        each.count.get() for each in (One(tmp_path, "a"), One(tmp_path, "b"), Another(tmp_path, "a"))
    ] == [1, None, None]


def test_steps_that_ask_at_once_get_one_answer(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda number: One(tmp_path).count.once(lambda: number), range(32)))) == 1


def test_a_new_role_forgets_all_but_what_earlier_roles_did(tmp_path):
    state = State(tmp_path / "state")
    state.results_name.write("a")
    state.earlier_roles("a").launch.write("l1")
    state.begin()
    assert not state.results_name.exists
    assert [state.earlier_roles(name).launch.get() for name in "ab"] == ["l1", None]


def test_a_role_begins_with_no_state_even_if_the_last_ones_cannot_be_removed(tmp_path, monkeypatch):
    state = State(tmp_path / "state")
    state.begin()
    state.left_out.write(["a"])
    monkeypatch.setattr("shutil.rmtree", lambda *_, **__: None)
    state.begin()
    assert not state.left_out.exists
