"""Every column that an events file can have, in order, as its sidecar describes it."""

from striate.protocols.stepping import Record

_SECONDS = {
    "onset": "Measured, on the scanner's clock from the first stored volume; with no scanner, from the start",
    "duration": "Measured, up to the frame that ended the stimulus or the end of the record",
    "planned_onset": "The onset that the schedule asked for",
    "response_time": "From the onset to the press",
}
_DEGREES = {
    "direction_deg": "Where the bar was heading; 0 is right and 90 is up",
    "offset_deg": "Of the bar's middle from fixation, in that direction",
    "width_deg": "Of the bar",
    "radius_deg": "Of the circle within which the bar was shown",
}
_DESCRIPTIONS = {
    "onset": "",
    "duration": "",
    "trial_type": "The condition; blank is a stretch of fixation alone",
    "stim_file": "The image, in the stimuli folder",
    "stim_files": "The block's images in the stimuli folder, in order, joined by |",
    **{f"file_{place}": f"The image at place {place}, in the stimuli folder" for place in range(1, 5)},
    "class": "The natural image that the pictures come from",
    "category": "Of the two images that belong together",
    "odd_category": "Of the odd image",
    "subcategory": "The folder that the block's images come from",
    "set": "natural, synth or matched; training or validation",
    "layer": "The deepest layer that the synths match",
    "grid": "The synths' pooling regions",
    "odd_place": "Where the odd image was, which is also the right button",
    "natural_place": "Where the natural image was: 1 and 2 are left (top, bottom), 3 and 4 right",
    "series_trial": "The trial's place, from 0, in the participant's balanced series",
    "sequence": "Number of the sequence of blocks within the run",
    **_DEGREES,
    "planned_onset": "",
    "difference": "How much darker one interval was, as a share",
    "response": "The button that was pressed",
    "response_time": "",
    "correct": "1 or 0; n/a without an answer, or if no answer is right",
    "outcome": "done; requeued or given_up after a fixation break; cut_short by the end of the record",
    "n_probes": "Task targets from this onset to the next; the first row also has those before it",
    "n_hits": "Task targets answered rightly and in time",
    "n_false_alarms": "Presses in that time that answered no target",
    "probe_onsets": "Measured onset of each task target in seconds, joined by commas",
    "probe_response_times": "Seconds from each task target to its answer, or 'miss', joined by commas",
    "fixation_break": "1 if gaze left fixation, 0 if not; n/a if under half of the trial was tracked",
    "gaze_valid": "Share of the trial in which an eye was seen",
} | _SECONDS
_UNITS = dict.fromkeys(_SECONDS, "s") | dict.fromkeys(_DEGREES, "deg")
COLUMNS: dict[str, Record] = {
    name: {"Description": text} | ({"Units": _UNITS[name]} if name in _UNITS else {})
    for name, text in _DESCRIPTIONS.items()
}
