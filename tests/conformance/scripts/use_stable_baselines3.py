"""PPO, DQN and SAC; saving and loading; logging to TensorBoard. A step is one of an optimizer."""

import numpy as np
import torch
from harness import STEPS, report
from stable_baselines3 import DQN, PPO, SAC


def reporting(optimizer, series):
    """SB3 logs only means of its losses, so a step reports the gradient of the last bias."""
    last = optimizer.param_groups[0]["params"][-1]
    optimizer.register_step_post_hook(lambda *_: report(last.grad.abs().sum(), series))


agent = PPO("MlpPolicy", "CartPole-v1", n_steps=128, n_epochs=8, seed=0, tensorboard_log="board")
reporting(agent.policy.optimizer, "loss")
agent.learn(STEPS * 8)
report([agent.logger.name_to_value[f"train/{x}"] for x in ("loss", "value_loss")], "ppo")
agent.save("agent")
states = np.random.randn(5, 4).astype("float32")
report(PPO.load("agent").policy.predict_values(torch.as_tensor(states)), "loaded")

agent = DQN("MlpPolicy", "CartPole-v1", learning_starts=40, seed=0).learn(120)
report(agent.logger.name_to_value["train/loss"], "dqn")
options = {"learning_starts": 20, "batch_size": 16, "policy_kwargs": {"net_arch": [32, 32]}}
agent = SAC("MlpPolicy", "Pendulum-v1", seed=0, **options).learn(40)
report([agent.logger.name_to_value[f"train/{x}_loss"] for x in ("actor", "critic")], "sac")
