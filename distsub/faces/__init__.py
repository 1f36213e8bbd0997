"""3D faces: one range scan in, a registered depth image and dense correspondence out."""
