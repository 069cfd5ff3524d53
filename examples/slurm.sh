#!/bin/bash
# One job on two nodes, each with all its GPUs. Submit it again to resume:
#   sbatch examples/slurm.sh runs/big --config coma_smac --set env.num_envs=4096
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=16
#SBATCH --time=04:00:00
#SBATCH --requeue
# SIGTERM two minutes before the limit leaves time for a checkpoint.
#SBATCH --signal=TERM@120

# A job that was submitted from an interactive shell inherits this, and would train alone.
unset SLURM_PTY_PORT

out=$1
shift
[ -f "$out/config.yaml" ] && set -- "$@" --resume
srun --kill-on-bad-exit=1 python -m tfcf.run --out "$out" "$@"
