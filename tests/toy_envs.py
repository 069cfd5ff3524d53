"""Small PettingZoo tasks, each usable as `env.id: toy_envs:name`. The best return is always 1.

| Task | Random return | Needs |
|---|---|---|
| cue, picture | 1/3 | one-step episodes; `picture` shows the cue in an image |
| delayed | 1/3 | credit for the first action, paid three steps later |
| recall | 1/3 | memory; there is no state() |
| leaver | 1/3 | credit for an agent that has left |
| relay | 1/3 | communication: agent 0 sees the cue, and agent 1 must repeat it |
| unequal | 5/12 | unequal spaces and masks |
| own_rewards | 1/3 | each agent is paid for its own action only |
| reach | about 0.4 | Box actions with asymmetric bounds |
| multi | 5/12 | MultiDiscrete actions |
| hybrid | about 0.36 | a Dict of a Discrete and a Box |
| two_level | 1/4 | a second choice whose legal options depend on the first |

Every task raises on an action that is illegal or outside its space.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

CUES = 3


def one_hot(index, size):
    return np.eye(size, dtype=np.float32)[index]


def unit_box(size):
    return spaces.Box(0, 1, (size,), np.float32)


class Cue(ParallelEnv):
    """Each agent is shown a cue. The team is paid the share of agents that repeat theirs."""

    length = 1

    def __init__(self, num_agents=2):
        self.metadata = {"name": type(self).__name__}
        self.render_mode = None
        self.possible_agents = [f"agent_{i}" for i in range(num_agents)]
        self.seen = {agent: self.sees(agent) for agent in self.possible_agents}
        self.done = {agent: self.does(agent) for agent in self.possible_agents}
        self.rng = np.random.default_rng()

    def observation_space(self, agent):
        return self.seen[agent]

    def action_space(self, agent):
        return self.done[agent]

    def reset(self, seed=None, options=None):
        if seed is not None:
            self.rng = np.random.default_rng(seed)
        self.agents, self.time = list(self.possible_agents), 0
        self.cues = {agent: self.draw(agent) for agent in self.agents}
        return {a: self.observe(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        acted = self.agents
        assert set(actions) == set(acted), f"actions for {list(actions)}, agents {acted}"
        for agent, action in actions.items():
            assert self.action_space(agent).contains(action), f"{agent} was sent {action!r}"
        rewards = self.pay(actions)
        self.time += 1
        self.agents = [agent for agent in acted if self.stays(agent)]
        return (
            {agent: self.observe(agent) for agent in acted},
            rewards,
            {agent: agent not in self.agents for agent in acted},
            dict.fromkeys(acted, False),
            {agent: self.info(agent) for agent in acted},
        )

    def state(self):
        cues = [one_hot(cue, CUES) for cue in self.cues.values()]
        return np.concatenate([*cues, [self.time / self.length]], dtype=np.float32)

    def sees(self, agent):
        return unit_box(CUES)

    def does(self, agent):
        return spaces.Discrete(CUES)

    def draw(self, agent):
        return int(self.rng.integers(CUES))

    def observe(self, agent):
        return one_hot(self.cues[agent], CUES)

    def info(self, agent):
        return {}

    def stays(self, agent):
        return self.time < self.length

    def score(self, agent, action):
        return float(action == self.cues[agent])

    def team_score(self, actions):
        return sum(self.score(*pair) for pair in actions.items()) / len(actions)

    def pay(self, actions):
        return dict.fromkeys(actions, self.team_score(actions))


class Delayed(Cue):
    """Only the first action counts, and it is paid at the end. The state holds what it earned."""

    length = 4

    def sees(self, agent):
        return unit_box(CUES + self.length + 1)

    def observe(self, agent):
        return np.concatenate([super().observe(agent), one_hot(self.time, self.length + 1)])

    def state(self):
        return np.append(super().state(), np.float32(self.earned if self.time else 0))

    def pay(self, actions):
        if self.time == 0:
            self.earned = self.earn(actions)
        return dict.fromkeys(actions, self.earned if self.time == self.length - 1 else 0.0)

    def earn(self, actions):
        return self.team_score(actions)


class Recall(Delayed):
    """The cue is shown at the first step only, and asked for three steps later."""

    state = ParallelEnv.state

    def observe(self, agent):
        observation = super().observe(agent)
        observation[:CUES] *= self.time == 0
        return observation

    def pay(self, actions):
        return dict.fromkeys(actions, self.team_score(actions) * (self.time == self.length - 1))


class Leaver(Delayed):
    """agent_0 acts once and leaves. The others are paid at the end if it matched its cue."""

    def stays(self, agent):
        return agent != "agent_0" and super().stays(agent)

    def earn(self, actions):
        return self.score("agent_0", actions["agent_0"])


class Relay(Cue):
    """Only agent 0 sees its cue, and only agent 1's action counts."""

    def observe(self, agent):
        return super().observe(agent) * (agent == "agent_0")

    def team_score(self, actions):
        return self.score("agent_0", actions["agent_1"])


class Unequal(Cue):
    """agent_0 has 3 actions and its mask in the observation; others have 5 and it in the infos."""

    def sees(self, agent):
        if agent == "agent_0":
            return spaces.Dict(observation=unit_box(CUES), action_mask=spaces.MultiBinary(CUES))
        return spaces.Tuple([spaces.Discrete(CUES, start=1), unit_box(2)])

    def does(self, agent):
        return spaces.Discrete(CUES) if agent == "agent_0" else spaces.Discrete(5, start=-2)

    def mask(self, agent):
        size = self.action_space(agent).n
        return np.int8((np.arange(size) - self.cues[agent]) % size < (size + 1) // 2)

    def observe(self, agent):
        if agent == "agent_0":
            return {"observation": super().observe(agent), "action_mask": self.mask(agent)}
        return self.cues[agent] + 1, np.full(2, 0.5, np.float32)

    def info(self, agent):
        return {} if agent == "agent_0" else {"action_mask": self.mask(agent)}

    def score(self, agent, action):
        index = action - self.action_space(agent).start
        assert self.mask(agent)[index], f"{agent} was sent the illegal action {action}"
        return super().score(agent, index)


class OwnRewards(Cue):
    def pay(self, actions):
        return {agent: self.score(agent, action) for agent, action in actions.items()}


class Reach(Cue):
    """The cue names a point of the action box. Pay falls with the distance from it."""

    low, high = np.float32([1, -6]), np.float32([5, 2])
    targets = np.float32([[0.2, 0.8], [0.5, 0.25], [0.8, 0.6]])

    def does(self, agent):
        return spaces.Box(self.low, self.high)

    def score(self, agent, action):
        gap = (action - self.low) / (self.high - self.low) - self.targets[self.cues[agent]]
        return float(1 - 2 * np.abs(gap).mean())


class Multi(Cue):
    def does(self, agent):
        return spaces.MultiDiscrete([CUES, 2])

    def score(self, agent, action):
        return float(np.mean(action == [self.cues[agent], self.cues[agent] % 2]))


class Hybrid(Reach):
    def does(self, agent):
        return spaces.Dict(pick=spaces.Discrete(CUES), point=super().does(agent))

    def score(self, agent, action):
        return (
            float(action["pick"] == self.cues[agent]) + super().score(agent, action["point"])
        ) / 2


class TwoLevel(Cue):
    """Four of the six pairs are legal, and the cue names one of them."""

    table = np.int8([[1, 1, 0], [0, 1, 1]])
    pairs = ((0, 0), (1, 2), (1, 1))

    def does(self, agent):
        return spaces.MultiDiscrete([2, 3])

    def info(self, agent):
        return {"action_mask": self.table}

    def score(self, agent, action):
        assert self.table[tuple(action)], f"{agent} was sent the illegal action {action}"
        return float(tuple(action) == self.pairs[self.cues[agent]])


class Picture(Cue):
    """The cue is the colour of a square somewhere in the image."""

    state = ParallelEnv.state

    def sees(self, agent):
        return spaces.Box(0, 255, (12, 12, 3), np.uint8)

    def observe(self, agent):
        image = np.zeros((12, 12, 3), np.uint8)
        row, column = self.rng.integers(7, size=2)
        image[row : row + 6, column : column + 6, self.cues[agent]] = 255
        return image


cue, delayed, recall, leaver, unequal = Cue, Delayed, Recall, Leaver, Unequal
own_rewards, reach, multi, hybrid = OwnRewards, Reach, Multi, Hybrid
two_level, picture, relay = TwoLevel, Picture, Relay
