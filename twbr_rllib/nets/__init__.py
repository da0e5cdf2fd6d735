"""Networks: the actor, the critics and stacked ensembles."""
