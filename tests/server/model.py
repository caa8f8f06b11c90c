"""Write a model of a few megabytes that always gives one reply: `python model.py FILE`.

Its one layer is all zeros, so a token alone decides the next one. The server still keeps a real
key-value cache for it. The tokenizer is a real one, so that prose and JSON weigh what they do.
"""

import json
import sys
from pathlib import Path

import numpy as np
from gguf import GGUFWriter, TokenType
from huggingface_hub import hf_hub_download

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
REPLY = ("We", "Ġhave", "Ġlooked", "Ġinto", "Ġit", "Ġand", "Ġwill", "Ġwrite", "Ġsoon", ".")
END = "<|im_end|>"
WIDTH = 32


def tensors(vocabulary):
    """Each word of the reply has an axis, which scores the word after it. Axis 0 is all others'."""
    axes = np.zeros(len(vocabulary), int)
    scores = np.zeros((len(vocabulary), WIDTH), np.float16)
    for axis, word in enumerate((*REPLY, END)):
        scores[vocabulary[word], axis] = 10
        axes[vocabulary[word]] = (axis + 1) * (word != END)
    yield "token_embd", np.eye(WIDTH, dtype=np.float16)[axes]
    yield "output", scores
    for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        yield name, np.ones(WIDTH, np.float32)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        yield f"blk.0.{name}", np.zeros((WIDTH, WIDTH), np.float16)


def write_model(path):
    tokenizer = json.loads(Path(hf_hub_download(TOKENIZER, "tokenizer.json")).read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    words = sorted(vocabulary, key=vocabulary.get)
    controls = {token["content"] for token in tokenizer["added_tokens"]}

    file = GGUFWriter(path, "llama")
    file.add_block_count(1)
    file.add_head_count(1)
    file.add_context_length(65_536)
    file.add_embedding_length(WIDTH)
    file.add_feed_forward_length(WIDTH)
    file.add_layer_norm_rms_eps(1e-6)
    file.add_tokenizer_model("gpt2")
    file.add_tokenizer_pre("smollm")
    file.add_token_list(words)
    file.add_token_types([TokenType.CONTROL if w in controls else TokenType.NORMAL for w in words])
    file.add_token_merges([each if isinstance(each, str) else " ".join(each) for each in merges])
    file.add_eos_token_id(vocabulary[END])
    file.add_add_bos_token(False)
    for name, values in tensors(vocabulary):
        file.add_tensor(f"{name}.weight", values)
    file.write_header_to_file()
    file.write_kv_data_to_file()
    file.write_tensors_to_file()
    file.close()


if __name__ == "__main__":
    write_model(sys.argv[1])
