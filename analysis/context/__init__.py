"""The occlusion study: what the patch under the occluder knows of the scene around it."""
