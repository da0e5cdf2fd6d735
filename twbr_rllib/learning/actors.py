"""Converts between the actor that trains and frozen policies.

`snapshot` freezes the actor into a candidate. `PriorActors` goes the other way, for a restart or for the KL term: it
copies a policy's weights where the shapes allow, and otherwise clones its behaviour.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from twbr_rllib.learning.replay import ReplayBuffer, draw_pool
from twbr_rllib.learning.update import stream_generator
from twbr_rllib.nets.backprop import Adam, Backprop, annealed, flushing_denormals
from twbr_rllib.nets.kernels import in_turn
from twbr_rllib.nets.networks import LOG_STD_RANGE, ActorCritic, Gaussian, StackedMLP, logit_of_std
from twbr_rllib.nets.rows import Scaling
from twbr_rllib.policies.base import Policy
from twbr_rllib.policies.gaussian import GaussianPolicy
from twbr_rllib.policies.imported import NetworkPolicy
from twbr_rllib.policies.modes import exploring, without_noise
from twbr_rllib.policies.scripted import ScriptedPolicy
from twbr_rllib.records.transitions import Transitions
from twbr_rllib.settings.run import RunSettings

_OFFLINE_ROWS = 10_000
_ONLINE_ROWS = 20_000
_JITTER = 0.1  # in standard deviations of the offline states
_NOISE_ROWS = 1000
_STDS = np.geomspace(0.1, 2.0, 32).tolist()  # with less noise, the KL term would freeze the actor

_NOISE_RANGE = (0.01, 2.0)  # as for `pretrain.action_noise`

_BATCH_SIZE = 256
_STEP_SIZE = 3e-3


def snapshot(networks: ActorCritic) -> GaussianPolicy:
    layers, scaling = networks.actor.layers(), networks.scaling
    return GaussianPolicy(
        weights=tuple(_frozen(weight[0]) for weight, _ in layers),
        biases=tuple(_frozen(bias[0, 0]) for _, bias in layers),
        observation_mean=_frozen(scaling.observation_mean),
        observation_std=_frozen(scaling.observation_std),
        action_low=_frozen(scaling.action_low),
        action_high=_frozen(scaling.action_high),
        log_std_range=LOG_STD_RANGE,
    )


class PriorActors:
    """Each prior's actor, by name. It is made when it is first needed. By then the prior has played, so it can be
    fitted on the prior's own states on the target, which the offline data may not cover."""

    def __init__(
        self,
        priors: Mapping[str, Policy],
        settings: RunSettings,
        offline: Transitions,
        networks: ActorCritic,
        replay: ReplayBuffer,
    ) -> None:
        self._priors, self._settings, self._offline = priors, settings, offline
        self._networks, self._replay = networks, replay
        self._made: dict[str, StackedMLP] = {}
        self._newest: tuple[tuple[str, str], StackedMLP] | None = None

    def __getitem__(self, name: str) -> StackedMLP:
        if name not in self._made:
            self._made[name] = self._make(self._priors[name])
        return self._made[name]

    def like(self, policy: Policy) -> StackedMLP:
        """An actor that acts as `policy` does, which is a prior or an earlier candidate."""
        names = {prior.hash: name for name, prior in self._priors.items()}
        return self[names[policy.hash]] if policy.hash in names else self._make(policy)

    def with_noise_of(self, prior: str, policy: Policy) -> StackedMLP:
        """An earlier candidate, as an anchor. It takes the prior's σ, or σ would shrink with each move."""
        if self._newest is None or self._newest[0] != (prior, policy.hash):
            self._newest = (prior, policy.hash), self._make(policy)
            fix_noise(self._newest[1], self._noise_of(prior))
        return self._newest[1]

    def get_state(self) -> dict[str, Tensor]:
        return {name: actor.flat.detach().to("cpu", copy=True) for name, actor in self._made.items()}

    def set_state(self, state: dict[str, Tensor]) -> None:
        self._made = {name: copy.deepcopy(self._networks.actor) for name in state}
        for name, actor in self._made.items():
            actor.load_state_dict({"flat": state[name]})

    @torch.no_grad()
    def _noise_of(self, name: str) -> float:
        """An outside prior's is taken at the offline data's mean state."""
        if (given := self._settings.priors.get(name)) is not None and given.is_trained:
            return self._settings.pretrain.action_noise
        actor = self[name]
        std = float(Gaussian.from_head(actor(actor.flat.new_zeros(1, actor.sizes[0]))).log_std.exp().mean())
        return min(max(std, _NOISE_RANGE[0]), _NOISE_RANGE[1])

    def _make(self, policy: Policy) -> StackedMLP:
        networks, policy = copy.deepcopy(self._networks), exploring(policy)
        if isinstance(policy, GaussianPolicy) and can_hold(networks, _unscaled(policy)):
            load_policy_into(networks, policy)
            return networks.actor
        generator = stream_generator(self._settings.seed, "distillation", 0, networks.actor.flat.device)
        rng = np.random.default_rng(generator.initial_seed())
        # A scripted controller may fail in a state that cannot occur.
        states = self._states(rng, jitter=0 if isinstance(policy, ScriptedPolicy) else _JITTER)
        std = _matching_std(policy, states[-_NOISE_ROWS:], networks, rng)
        if isinstance(policy, NetworkPolicy) and _has_our_shape(policy, networks):
            load_policy_into(networks, _as_gaussian(policy, std))
            return networks.actor
        states, actions = self._examples(without_noise(policy), states, rng)
        networks.actor.initialise(generator)
        updates = self._settings.pretrain.cloning_updates
        clone(networks.actor, states, actions, noise=std, updates=updates, generator=generator)
        return networks.actor

    def _examples(self, policy: Policy, states: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        """A controller with memory, such as a PID's integral, shows what it does only along its own episodes."""
        online, scaling = self._replay.online, self._networks.scaling
        if isinstance(policy, ScriptedPolicy) and len(online):
            is_reset = (online.observations[1:] != online.next_observations[:-1]).any(dim=1)
            starts = [0, *(1 + is_reset.nonzero().flatten()).tolist()]
            along, afresh = (actions_of(policy, online.observations, scaling, rng, each) for each in (starts, ()))
            if not torch.equal(along, afresh):
                return online.observations, along
        return states, actions_of(policy, states, scaling, rng)

    def _states(self, rng: np.random.Generator, jitter: float) -> Tensor:
        """Offline states, then online ones. Those are jittered, so that the actor learns the way back to them."""
        offline = self._networks.scaling.pack(draw_pool(self._offline, _OFFLINE_ROWS, rng)).observations
        online = self._replay.online.observations
        if not len(online):
            return offline
        online = online[torch.from_numpy(rng.integers(len(online), size=_ONLINE_ROWS))]
        return torch.cat([offline, online + jitter * online.new_tensor(rng.standard_normal(online.shape))])


@flushing_denormals()
def clone(
    actor: StackedMLP, observations: Tensor, actions: Tensor, *, noise: float, updates: int, generator: torch.Generator
) -> None:
    """Fit the actor's mean action by least squares, and fix its noise. Shapes, both scaled: [N, O], [N, A]."""
    action_size = actions.shape[1]
    fix_noise(actor, noise)
    backprop, size = Backprop(actor, _BATCH_SIZE), actions.new_zeros(())
    step = in_turn(backprop.backward_pass, Adam(actor.flat).bind(size))
    by_mean = backprop.output_gradient[0, :, :action_size]
    for step_size in annealed(_STEP_SIZE, updates):
        rows = torch.randint(len(actions), (_BATCH_SIZE,), generator=generator, device=generator.device)
        predicted = backprop.forward(observations.index_select(0, rows))[0, :, :action_size].contiguous().tanh_()
        by_mean.copy_((predicted - actions.index_select(0, rows)) * (1 - predicted.square()))
        size.fill_(step_size)
        step()


def fix_noise(actor: StackedMLP, std: float) -> None:
    weight, bias = actor.layers()[-1]
    action_size = actor.sizes[-1] // 2
    weight[..., action_size:], bias[..., action_size:] = 0, logit_of_std(std)


def actions_of(
    policy: Policy, observations: Tensor, scaling: Scaling, rng: np.random.Generator, starts: Sequence[int] = ()
) -> Tensor:
    """What any policy does in each state. Shapes, both scaled: [N, O] -> [N, A].

    Episodes begin at the rows `starts`. With none, each state is taken as the first of one.
    """
    states = (observations * scaling.observation_std + scaling.observation_mean).cpu().numpy()
    episodes = np.split(states, starts[1:]) if starts else states[:, None]
    actions = [action for episode in episodes for action in map(policy.start_episode(rng), episode)]
    return scaling.to_unit(torch.from_numpy(np.array(actions, dtype=np.float32)).to(observations.device))


def can_hold(networks: ActorCritic, policy: Policy) -> bool:
    """Whether the actor can act exactly as `policy` does."""
    return (
        isinstance(policy, GaussianPolicy)
        and [weight.shape for weight in policy.weights] == list(pairwise(networks.actor.sizes))
        and tuple(policy.log_std_range) == LOG_STD_RANGE
        and np.array_equal(policy.action_low, _frozen(networks.scaling.action_low))
        and np.array_equal(policy.action_high, _frozen(networks.scaling.action_high))
    )


def load_policy_into(networks: ActorCritic, policy: GaussianPolicy) -> None:
    """Make the actor act as `policy` does. The networks keep their scaling, which the critics depend on."""
    mean, std = _frozen(networks.scaling.observation_mean), _frozen(networks.scaling.observation_std)
    weights, biases = list(policy.weights), list(policy.biases)
    # The first layer absorbs the difference between the two standardisations.
    biases[0] = biases[0] + ((mean - policy.observation_mean) / policy.observation_std) @ weights[0]
    weights[0] = weights[0] * (std / policy.observation_std)[:, None]
    layers = networks.actor.layers()
    for (weight, bias), new_weight, new_bias in zip(layers, weights, biases, strict=True):
        weight.copy_(torch.tensor(new_weight))
        bias.copy_(torch.tensor(new_bias))


def _unscaled(policy: GaussianPolicy) -> GaussianPolicy:
    """Undoes `with_noise_scaled`, so that a candidate that played with another σ is taken back exactly."""
    is_shifted = math.isclose(np.ptp(policy.log_std_range), np.ptp(LOG_STD_RANGE))
    return replace(policy, log_std_range=LOG_STD_RANGE) if is_shifted else policy


def _matching_std(policy: Policy, states: Tensor, networks: ActorCritic, rng: np.random.Generator) -> float:
    """The σ before the tanh that spreads the actions as widely as the policy's own noise does."""
    steady, noisy = (actions_of(each, states, networks.scaling, rng) for each in (without_noise(policy), policy))
    before_tanh, draws = steady.clamp(-0.99, 0.99).atanh(), steady.new_tensor(rng.standard_normal(steady.shape))
    spread = (noisy - steady).norm()
    return min(_STDS, key=lambda std: float((((before_tanh + std * draws).tanh() - steady).norm() - spread).abs()))


def _has_our_shape(policy: NetworkPolicy, networks: ActorCritic) -> bool:
    hidden = [weight.shape for weight in policy.weights[:-1]] == list(pairwise(networks.actor.sizes[:-1]))
    return hidden and policy.is_built_like_ours


def _as_gaussian(policy: NetworkPolicy, std: float) -> GaussianPolicy:
    """Its mean action is the policy's, wherever that does not clip the observation."""
    size, weight, bias = len(policy.action_low), policy.weights[-1], policy.biases[-1]
    logit_weight, logit_bias = np.zeros_like(weight[:, :size]), np.full_like(bias[:size], logit_of_std(std))
    if policy.noise is None:  # SAC's log σ is linear in the last layer, and ours nearly so in the middle of its range
        low, high = LOG_STD_RANGE
        slope = (high - low) / 4
        logit_weight, logit_bias = weight[:, size:] / slope, (bias[size:] - (low + high) / 2) / slope
    return GaussianPolicy(
        weights=(*policy.weights[:-1], np.hstack([weight[:, :size], logit_weight])),
        biases=(*policy.biases[:-1], np.hstack([bias[:size], logit_bias])),
        observation_mean=policy.observation_mean,
        observation_std=policy.observation_std,
        action_low=policy.action_low,
        action_high=policy.action_high,
        log_std_range=LOG_STD_RANGE,
    )


def _frozen(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy().copy()
