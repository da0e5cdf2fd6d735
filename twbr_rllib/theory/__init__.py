"""The paper's theorems as experiments on linear MDPs with exact values. None of them starts Ray."""
