# A drone with a payload, in both directions between a randomised simulator and a single system.
extends: small-tasks
shift: {kind: payload}
cases:
  # Broad data, with any payload, and a target with one.
  - {data.shift: {levels: [0.5], spread: 0.5}, shift.level: 0.9}
  # Narrow data, with no payload, and a target with another in each episode.
  - {shift: {level: 0.75, spread: 0.15}}
