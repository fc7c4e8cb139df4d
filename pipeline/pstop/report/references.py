"""Works that several pages cite."""

MA_2017 = (
    "Ma N (2017). Human Learning and Decision-Making, and Their Applications. Dissertation, "
    "University of California, San Diego."
)
