"""Slice timing, motion correction and unwarping, for labs without fMRIPrep."""
