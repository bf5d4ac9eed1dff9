"""vLLM's samplers, over Llama 3's vocabulary."""

import torch

from .common import find, integers, normal, positive, shuffled, workload

SAMPLE = "vllm.v1.worker.gpu.sample"
BATCH, VOCABULARY = 64, 128256


def logits() -> torch.Tensor:
    return normal(BATCH, VOCABULARY, dtype=torch.float32, scale=3)


@workload("vllm-gumbel")
def gumbel() -> None:
    seeds, positions = (integers(BATCH, high=1000, dtype=torch.int64) for _ in range(2))
    find(f"{SAMPLE}.gumbel.apply_temperature")(logits(), shuffled(BATCH), positive(BATCH))
    find(f"{SAMPLE}.gumbel.gumbel_sample")(logits(), shuffled(BATCH), positive(BATCH), seeds, positions, True, False)


@workload("vllm-min-p")
def min_p() -> None:
    find(f"{SAMPLE}.min_p.apply_min_p")(logits(), shuffled(BATCH), positive(BATCH, scale=0.1))


@workload("vllm-logprobs")
def logprobs() -> None:
    find(f"{SAMPLE}.logprob.compute_token_logprobs")(logits(), integers(BATCH, 5, high=VOCABULARY, dtype=torch.int64))


@workload("vllm-penalties")
def penalties() -> None:
    tokens, strengths = integers(BATCH, high=VOCABULARY), [positive(BATCH) + 1 for _ in range(3)]
    seen = integers(BATCH, VOCABULARY // 32, high=2**31), integers(BATCH, VOCABULARY, high=3)
    find(f"{SAMPLE}.penalties.apply_penalties")(logits(), shuffled(BATCH), tokens, torch.zeros(BATCH).int(), *strengths, *seen)
