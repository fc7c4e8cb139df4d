"""The curve of fit against the offset of onsets, and its peak."""
