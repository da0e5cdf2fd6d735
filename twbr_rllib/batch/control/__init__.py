"""The decisions of a run whose episodes come a round at a time. No torch, no Ray."""
