"""What a run tells its Python environments, and logs of them."""

import pytest
import tiny_runs as tiny
import toy_envs

import tfcf

KEYS = {"learner.name": "iac", "train.total_steps": 1}


class Reader(tfcf.Callback):
    def on_rollout_end(self, progress, batch):
        self.state_size = batch.state.shape[-1]


@pytest.mark.parametrize("resume", [True, False], ids=["resume", "init_from"])
def test_stored_weights_keep_their_agents_order(tmp_path, resume):
    order = [1]

    def make():
        env = toy_envs.delayed()
        env.possible_agents = env.possible_agents[:: order[0]]
        return env

    def agents(keys, **options):
        with tfcf.Experiment(tiny.config(KEYS, keys), env=make, **options) as run:
            return [agent.name for agent in run.learner.spec.agents]

    first = agents({}, out=tmp_path)
    order[0] = -1
    assert agents({}) == first[::-1]
    if resume:
        assert agents({}, out=tmp_path, resume=True) == first
    else:
        assert agents({"train.init_from": str(tmp_path)}) == first


def test_a_callback_gets_the_state_and_a_mixed_game_logs_each_agents_return(tmp_path):
    names, reader = toy_envs.delayed().possible_agents, Reader()
    keys = {"env.name": "pettingzoo", "env.id": "toy_envs:delayed", "env.team": names[0]}
    tiny.train(tmp_path, KEYS, keys, {"train.rollout_length": 16}, callbacks=[reader])
    assert reader.state_size > 0
    assert {f"return/{name}" for name in names} <= tiny.lines(tmp_path)[0].keys()
