"""A Butterworth filter that is run forwards and then backwards, so that it delays nothing."""

from dataclasses import dataclass

import numpy as np

from pstop.common.arrays import Floats


@dataclass(frozen=True)
class Butterworth:
    """Cutoffs are in Hz, and 0 where the filter has none. The gain at a cutoff is one half."""

    high_pass: float
    low_pass: float
    order: int

    def gain(self, frequencies: Floats, repetition_time: float) -> Floats:
        """The share of its amplitude that each frequency, in Hz, keeps after both passes."""
        # The bilinear transform turns a digital filter's frequencies into an analogue one's.
        warped = np.tan(np.pi * repetition_time * frequencies).clip(1e-6, 1e6)
        low, high = np.tan(np.pi * repetition_time * np.array([self.high_pass, self.low_pass]))
        ratio = (warped - low * high / warped) / (high - low) if high else low / warped
        return np.asarray(1 / (1 + ratio ** (2 * self.order)))

    def __str__(self) -> str:
        if self.high_pass and self.low_pass:
            kind = f"band-pass, {self.high_pass:g} to {self.low_pass:g} Hz"
        elif self.high_pass:
            kind = f"high-pass, {self.high_pass:g} Hz"
        else:
            kind = f"low-pass, {self.low_pass:g} Hz"
        return f"{kind}, Butterworth of order {self.order}"
