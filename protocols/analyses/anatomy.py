"""The settings of the anatomy."""

from pydantic import Field

from striate.protocols.settings import Settings


class AnatomySettings(Settings):
    t1w: str | None = Field(None, examples=["sub-{sub}/ses-1/anat/sub-{sub}_ses-1_T1w.nii.gz"])
    """The anatomical image, from the study's folder; {sub} stands for the participant. Left out: fMRIPrep's,
    or the one in the participant's anat folder."""
    freesurfer: str | None = Field(None, examples=["derivatives/freesurfer/sub-{sub}"])
    """The participant's FreeSurfer folder. Left out, it is looked for in derivatives."""
    transform: str | None = Field(None, examples=["derivatives/bbregister/sub-{sub}.lta"])
    """A registration of the functional reference to the anatomy: ITK, LTA, register.dat or FSL. Left out:
    fMRIPrep's for its own images, and otherwise striate registers them."""
    volume_share: float = Field(0.5, gt=0, le=1)
    """The share of a functional voxel that labels drawn on the anatomy must cover."""
    ribbon_share: float = Field(0.3, gt=0, le=1)
    """The share of a functional voxel that must be grey matter, for it to take a surface's label."""
