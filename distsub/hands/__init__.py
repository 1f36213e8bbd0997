"""Hands: one photograph in, a normalised silhouette, texture and contour out."""

from importlib.util import find_spec

from distsub.errors import DistsubError, missing_extra

if not find_spec("cv2"):
    raise DistsubError(missing_extra("hands", "the kind 'hand'"))
