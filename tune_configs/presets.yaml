# The shipped methods. A method is a set of settings, and any setting in a sweep file overrides it.
twbr: {}
online_only: {replay: {weight: none}, gate: {enabled: false}, regimes: {enabled: false}}
naive: {replay: {weight: uniform}, gate: {enabled: false}, regimes: {enabled: false}}
oracle: {base: twbr, mismatch: {estimator: oracle}}
