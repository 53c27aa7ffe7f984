"""What an experiment is: settings, geometry, schedules and the formats a run leaves behind."""
