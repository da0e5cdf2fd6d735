# HalfCheetahs of three latent payloads or joint stiffnesses. The target is one of them, or lies between two.
extends: halfcheetah-cluster
data: {shift.levels: [0, 0.5, 1]}
grid:
  shift.kind: [payload, stiffness]
  shift.level: [0.0, 0.5, 0.75, 1.0]
