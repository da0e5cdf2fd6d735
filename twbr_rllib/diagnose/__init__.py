"""Whether old data is still valid on the target, from two logs alone: no simulator and no Ray."""
