"""Link predictors and their ranking evaluation."""
