# The state that a checkpoint stores of each class, by the class's tag. Tags and stored names are the format, and change
# only with a migration (docs/checkpoints.md). Classes and attributes may move or be renamed freely.
#
# `_clock` stores that attribute under the name `clock`. After renaming it to `_elapsed`, write `clock=_elapsed`.
# An entry with no `state` is an enumeration, which is stored by its value.

snapshot: {class: "checkpoints.file:Snapshot", state: settings priors run learner}
algorithm: {class: "algorithm.saving:SavedAlgorithm", state: config run episodes_evaluated training_iteration}
finding: {class: "loop.audit:_Finding", state: mean gain violation}
auditor: {class: "loop.audit:Auditor", state: _settings _era _best_priors _means _findings _worst _recheck _timeline}
sampler: {class: "loop.sampler:Sampler", state: run_seed discount max_episode_steps rows steps _episodes}
start: {class: "loop.state:Start", state: error notice}
run: {class: "loop.state:RunState", state: controller sampler auditor policies progress start failure}
running_lower:
  class: "bounds.interval:RunningLower"
  state: values lower looks next_look _bound _delta _range _last _planned_looks
account:
  class: "control.account:Account"
  state: valuation floor allowance balance failed max_failures _settings _side_by_side
plan:
  class: "control.budget:BudgetPlan"
  state: bound episode_steps opening_steps collect_steps screen_steps gate_allowance gate_episodes max_gate_episodes
    quick_gate_episodes last_gate_episodes gates_delta is_bar_measured
gate_schedule:
  class: "control.budget:GateSchedule"
  state: closed delta_spent _settings _plan _reserve _screening _held _gate_episodes _needs _steps_spent _waiting_since
test: {class: "control.certifier:Test", state: policy_hash gate room screening rollouts}
certifier:
  class: "control.certifier:Certifier"
  state: gate_schedule decisions guaranteed ratchet test unfinished notices settings plan
moving_anchor: {class: "control.anchor:MovingAnchor", state: policy_hash level previous_hash}
deployment: {class: "control.controller:Deployment", state: policy_hash prior}
controller:
  class: "control.controller:Controller"
  state: priors certifier account trials settings plan notices schedule deployed deployed_outcomes restart budget steps
    episodes drift_alarms last_alarm watch _obstacle anchor
outcome:
  class: "control.episodes:Outcome"
  state: episode_return length cost failed early_return median_reward raw_return is_reported_failure best_return
valuation: {class: "control.episodes:Valuation", state: failure_return horizon discount highest_cost}
terms:
  class: "control.gate:Terms"
  state: bar floor delta max_episodes failure_return prior_failure_rate deployed_return deployed_error is_last
gate: {class: "control.gate:Gate", state: outcomes verdict reason settings bound terms _requirements}
prior_record: {class: "control.priors:PriorRecord", state: _returns _negated outcomes mean lower upper leaned_mean}
prior_choice: {class: "control.priors:PriorChoice", state: _is_measured records _settings _trained}
prior_evaluation:
  class: "control.priors:PriorEvaluation"
  state: delta_spent stale settings plan hashes openings steps_spent valuation first opening first_look choice _start
regimes: {class: "control.schedule:Regimes", state: transferability _settings _high_overlap _threshold}
offline_mode: {class: "control.schedule:OfflineMode"}
schedule:
  class: "control.schedule:Schedule"
  state: prior anchor overlap failure_reward _settings _regimes _clock _ramp_start _updates _kl_setbacks
    _replay_setbacks _adaptation reach
trials: {class: "control.trials:Trials", state: policy_hash noise _offers recent probes trend}
stream: {class: "control.watch:_Stream", state: level returns tie_breaks tested}
watch: {class: "control.watch:Watch", state: _false_alarm_rate _rng _opened _missed _streams}
requirement: {class: "control.gate:Requirement", extends: running_lower, state: terms _lowest _first_look}
online_controller: {class: "control.online:OnlineController", extends: controller, state: _iteration_end}
survival: {class: "control.gate:Survival", extends: requirement}
certificate: {class: "batch.control.controller:Certificate", state: policy_hash gate_rounds bar_rounds ratchet outcomes}
logged_episodes: {class: "batch.run:LoggedEpisodes", extends: sampler, state: gains}
round_account: {class: "batch.control.account:RoundAccount", extends: account, state: owed has_target_changed}
round_trials: {class: "batch.control.account:RoundTrials", extends: trials}
round_controller:
  class: "batch.control.controller:RoundController"
  extends: controller
  state: round withdrawn_steps certificates changed_at_opening is_learning prior_rounds _clean_rounds _gate_rounds
    _bar_rounds _credits
round_gate: {class: "batch.control.gates:RoundGate", extends: gate, state: is_spoiled is_stopped}
round_certifier: {class: "batch.control.gates:RoundCertifier", extends: certifier, state: _reused}
round_prior_evaluation: {class: "batch.control.priors:RoundPriorEvaluation", extends: prior_evaluation, state: _sample}
purpose: {class: "records.episodes:Purpose"}
overlap:
  class: "records.messages:Overlap"
  state: admit_rate reference_admit_rate median_mismatch fallback reward_only_share tolerance
verdict: {class: "records.rows:Verdict"}
reason: {class: "records.rows:Reason"}
episode_row:
  class: "records.rows:EpisodeRow"
  state: steps purpose policy_hash seed episode_return length cost failed cut_short counted_return balance takeovers
gate_row:
  class: "records.rows:GateRow"
  state: steps policy_hash episodes mean lower upper bar verdict bound guaranteed floor delta worst_return failures
    failure_rate_upper cost_upper failure_return reason
progress_row:
  class: "records.rows:ProgressRow"
  state: steps deployed_hash deployed_return regime admit_rate kl_weight threshold certified prior offline_mode
    offline_mass transferability median_mismatch updates td_drift td_drift_admitted critic_loss actor_loss kl mean_q
    seconds_episodes seconds_mismatch seconds_learning balance failures reach model_trust
transitions:
  class: "records.transitions:Transitions"
  state: observations actions rewards next_observations terminations truncations simulator_states commands corrections
    takeovers
gaussian_policy:
  class: "policies.gaussian:GaussianPolicy"
  state: weights biases observation_mean observation_std action_low action_high log_std_range deterministic
residual_policy:
  class: "policies.residual:ResidualPolicy"
  state: prior observation_size action_low action_high limits correction shield noise smoothness max_offset
external_policy: {class: "policies.external:ExternalPolicy", state: name hash}
limits: {class: "policies.limits:Limits", state: low high action_change}
shield: {class: "policies.residual_parts:Shield", state: weights biases direct}
reward_shift: {class: "mismatch.protocol:RewardShift", state: gap spread change}
mismatch: {class: "mismatch.protocol:Mismatch", state: gap spread by_dimension reward}
linear_policy: {class: "linear.policy:LinearPolicy", state: features weights exploration}
ridge_model: {class: "linear.ridge:RidgeModel", state: ridge inverse parameters information}
linear_rows: {class: "linear.rows:FeatureRows", state: features rewards next_choices next_states counts}
