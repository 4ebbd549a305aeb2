"""Boosting that starts from a ridge or a network."""

import numpy as np
import pytest

from deliverycli.errors import ProtocolError
from deliverycli.models.kinds import Predictor
from tests.models.test_blends import fitted, normal


def slopes_and_a_step(rows, seed):
    frame = normal(rows, "abcdef", seed)
    return frame.assign(y=frame.sum(axis=1) + 3 * (frame["a"] > 0))


@pytest.mark.parametrize("start", ["ridge", "network"])
def test_the_two_models_together_beat_ridge_and_boosting_alone(start):
    known, new = slopes_and_a_step(600, 0), slopes_and_a_step(2000, 1)
    models = [{"model": "boosting", "start": start}, {"model": "boosting"}, {"model": "ridge"}]
    both, *alone = (fitted(known, model) for model in models)
    stored = Predictor.from_bytes(bytes(both.to_bytes()), both.description, None)

    def error(predictor):
        return np.abs(predictor.predict(new, 1) - new["y"]).mean()

    assert error(stored) == error(both) < 0.7 * min(map(error, alone))


def test_monotone_columns_are_refused_since_the_first_model_would_break_them():
    settings = {"model": "boosting", "start": "ridge", "monotone": {"a": "increasing"}}
    with pytest.raises(ProtocolError, match="cannot follow monotone"):
        fitted(slopes_and_a_step(50, 0), settings)
