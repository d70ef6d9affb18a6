"""Convert a BERT sentence model from Hugging Face to the GGUF file that llama-server loads.

Usage: make_embedding_gguf.py REPOSITORY OUTPUT
"""

import json
import sys
from pathlib import Path

import gguf
from huggingface_hub import hf_hub_download
from safetensors.numpy import load_file


def spelt_for_llama(token: str) -> str:
    """WordPiece marks the pieces that go on with a word, and llama.cpp those that begin one."""
    if token.startswith("[") and token.endswith("]"):
        return token
    return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"


def write_vocabulary(writer: gguf.GGUFWriter, numbers: dict[str, int]) -> None:
    writer.add_tokenizer_model("bert")
    writer.add_token_list([spelt_for_llama(token) for token in sorted(numbers, key=numbers.__getitem__)])
    writer.add_token_type_count(2)
    writer.add_bos_token_id(numbers["[CLS]"])
    writer.add_sep_token_id(numbers["[SEP]"])
    writer.add_unk_token_id(numbers["[UNK]"])
    writer.add_pad_token_id(numbers["[PAD]"])


def convert(repository: str, output: str) -> None:
    config, tokenizer = (
        json.loads(Path(hf_hub_download(repository, name)).read_bytes()) for name in ("config.json", "tokenizer.json")
    )
    writer = gguf.GGUFWriter(output, "bert")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    write_vocabulary(writer, tokenizer["model"]["vocab"])

    names = gguf.TensorNameMap(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    for name, values in load_file(hf_hub_download(repository, "model.safetensors")).items():
        layer, _, kind = name.rpartition(".")
        if kind in ("weight", "bias") and not layer.startswith("pooler"):
            writer.add_tensor(f"{names[layer]}.{kind}", values)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*sys.argv[1:])
