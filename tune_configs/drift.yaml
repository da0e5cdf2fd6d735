# A drone's payload grows from none to full over the second quarter of the run. The data is from drones with either.
extends: small-tasks
data: {recipe: mixed, shift.levels: [0, 1]}
shift: {kind: payload, drift: {to: 1, start: 640, steps: 640}}
budget: 2560
mismatch: {window: 640}
watch: {enabled: true}
