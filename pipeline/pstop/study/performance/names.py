"""The names of the measures of performance."""

# The measures on which groups are compared.
COMPARED = (
    "go_rt_mean", "go_rt_sd", "go_error_rate", "go_omission_rate", "stop_error_rate",
    "hard_error_rate", "stop_error_rt", "ssd_mean", "ssrt", "ssrt_median", "slowing_after_success",
    "slowing_after_error", "p_stop_slope",
)  # fmt: skip
# The names that group.covariates may take, and the column of each.
COVARIATES = {"go_rt": "go_rt_mean"} | {name: name for name in (*COMPARED, "go_accuracy")}
