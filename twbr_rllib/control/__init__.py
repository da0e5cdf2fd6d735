"""Every decision of a run: prior choice, the gate, regimes and schedules. No torch, no Ray."""
