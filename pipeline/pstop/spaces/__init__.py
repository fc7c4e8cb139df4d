"""The kinds of data that pstop can analyse."""
