"""What a report shows: the keys in a run's files, with their titles."""

AXES = {"env_steps": "Team steps", "wall_seconds": "Wall time"}
FINAL_SCORES = {"eval.win_rate": "Win rate", "eval.return_mean": "Return"}
CURVES = {
    "eval/win_rate": "Win rate in evaluation",
    "eval/return_mean": "Return in evaluation",
    "win_rate": "Win rate in training",
    "return_mean": "Return in training",
}
COSTS = {"env_steps": "Team steps", "steps_per_second": "Steps/s", "wall_seconds": "Seconds"}


def is_share(key: str) -> bool:
    return key.endswith("win_rate")
