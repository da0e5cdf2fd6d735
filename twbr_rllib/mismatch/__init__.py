"""How far each offline row is from the target's dynamics, and the replay weight that follows."""
