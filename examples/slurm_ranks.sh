#!/usr/bin/env bash
# One run on 4 nodes with 16 ranks each. Submit it from a folder that all nodes share.
#SBATCH --nodes=4
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=16
#SBATCH --time=12:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

first_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

# A requeued job keeps its id, by which `train` finds its run again and resumes it.
srun torchrun \
    --nnodes "$SLURM_JOB_NUM_NODES" \
    --nproc-per-node "$SLURM_CPUS_PER_TASK" \
    --max-restarts 10 \
    --rdzv-backend c10d \
    --rdzv-id "$SLURM_JOB_ID" \
    --rdzv-endpoint "$first_node:29400" \
    -m touchline train --algo mappo --env football/academy_3_vs_1_with_keeper \
    --seed 0 -n 25e6 -params n_envs:64 n_eval_envs:64 batch_size:4096
