# HalfCheetah with a payload or weaker motors, in both directions between a randomised simulator and a single system.
extends: halfcheetah-cluster
shift: {level: 0} # each case sets its own
cases:
  # Broad data, and a single target.
  - {data.shift: {levels: [0.5], spread: 0.5}, shift.level: 0.1}
  - {data.shift: {levels: [0.5], spread: 0.5}, shift.level: 0.5}
  - {data.shift: {levels: [0.5], spread: 0.5}, shift.level: 0.9}
  # Narrow data, and a target that differs in each episode.
  - {shift: {level: 0.25, spread: 0.25}}
  - {shift: {level: 0.75, spread: 0.25}}
grid:
  shift.kind: [payload, actuator]
