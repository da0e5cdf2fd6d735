# A downdraught blows beside the drone's waypoint. Outside it, every recorded step is still exact.
extends: small-tasks
shift: {kind: local, level: 1}
