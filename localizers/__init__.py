"""Stimuli that locate cortex, and the schedules that use them."""
