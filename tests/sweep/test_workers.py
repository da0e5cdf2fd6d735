import sys

from twbr_rllib.sweep import workers


class Failing:
    def __init__(self, kind):
        self.kind = kind

    def __del__(self):
        raise self.kind


def test_a_worker_shows_an_error_in_a_finaliser_unless_it_is_being_ended(monkeypatch):
    shown = []
    monkeypatch.setattr(sys, "unraisablehook", lambda error: shown.append(error.exc_type))
    workers.set_up()
    Failing(SystemExit)
    Failing(KeyError)
    assert shown == [KeyError]
