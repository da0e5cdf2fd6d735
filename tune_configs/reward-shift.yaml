# The drone flies as it did, under a new speed limit. Only the recorded rewards of fast steps are wrong.
extends: small-tasks
shift: {kind: reward, level: 1}
