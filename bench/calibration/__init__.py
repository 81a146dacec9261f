"""Times many tiles and schedules at many sizes, for fit_model to hold the model against."""
