"""Contrast weights, by regressor name."""

from pstop.analyses.first_level.settings import FirstLevelSettings
from pstop.common.vocabulary import as_label

Weights = dict[str, float]

_GO, _SUCCESS, _ERROR = "go_p_stop", "stop_success_p_stop", "stop_error_p_stop"

BUILT_IN: dict[str, Weights] = {
    "go": {"go": 1},
    "stopSuccess": {"stop_success": 1},
    "stopError": {"stop_error": 1},
    "stopMinusGo": {"stop_success": 0.5, "stop_error": 0.5, "go": -1},
    "errorMinusSuccess": {"stop_error": 1, "stop_success": -1},
    "goPstop": {_GO: 1},
    "stopSuccessPstop": {_SUCCESS: 1},
    "stopErrorPstop": {_ERROR: 1},
    "pstop": {_GO: 0.5, _SUCCESS: 0.25, _ERROR: 0.25},
    "pstopStopMinusGo": {_SUCCESS: 0.5, _ERROR: 0.5, _GO: -1},
    "pstopErrorMinusSuccess": {_ERROR: 1, _SUCCESS: -1},
    "spe": {"spe": 1},
    "upe": {"upe": 1},
}


def contrast_weights(settings: FirstLevelSettings) -> dict[str, Weights]:
    """The built-in contrasts, a slope for each further modulator, and the user's own."""
    slopes = {as_label(column): {column: 1.0} for column in settings.modulators}
    own = {
        name: {regressor: weight for regressor, weight in weights.items() if weight}
        for name, weights in settings.contrasts.items()
    }
    return BUILT_IN | slopes | own
