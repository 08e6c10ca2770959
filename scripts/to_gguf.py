"""Converts SmolLM2 or SmolLM3 on Hugging Face to GGUF: to_gguf.py REPOSITORY OUT.gguf F16|Q4_0"""

import json
import sys
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import snapshot_download
from safetensors import deserialize


def main(repository: str, output_path: str, type_name: str) -> None:
    patterns = ["*.json", "*.jinja", "model*.safetensors"]
    directory = Path(snapshot_download(repository, allow_patterns=patterns))
    config = json.loads((directory / "config.json").read_text())
    writer = gguf.GGUFWriter(output_path, config["model_type"])
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{type_name}"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    template = json.loads((directory / "tokenizer_config.json").read_text()).get("chat_template")
    writer.add_chat_template(template or (directory / "chat_template.jinja").read_text())
    writer.add_tokenizer_pre("smollm" if config["model_type"] == "llama" else "llama-bpe")
    add_tokenizer(writer, json.loads((directory / "tokenizer.json").read_text()))
    for shard_path in sorted(directory.glob("*.safetensors")):
        add_tensors(writer, shard_path, config, type_name)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tensors(
    writer: gguf.GGUFWriter, shard_path: Path, config: dict[str, Any], type_name: str
) -> None:
    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    types = gguf.GGMLQuantizationType
    for name, raw_tensor in deserialize(shard_path.read_bytes()):
        # A bfloat16 is the upper half of a float32.
        bits = np.frombuffer(raw_tensor["data"], np.uint16).astype(np.uint32) << 16
        tensor = bits.view(np.float32).reshape(raw_tensor["shape"])
        if "q_proj" in name or "k_proj" in name:
            # GGUF rotates adjacent rows of a head, not its two halves.
            halves = tensor.reshape(-1, 2, head_size // 2, tensor.shape[1])
            tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
        dtype = types.F32 if tensor.ndim == 1 else types[type_name]
        gguf_name = tensor_names[name.removesuffix(".weight")] + ".weight"
        writer.add_tensor(gguf_name, gguf.quants.quantize(tensor, dtype), raw_dtype=dtype)


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    added_tokens = {token["content"]: token for token in tokenizer["added_tokens"]}
    vocabulary = tokenizer["model"]["vocab"] | {
        text: token["id"] for text, token in added_tokens.items()
    }
    tokens = sorted(vocabulary, key=vocabulary.get)

    def get_token_type(text: str) -> int:
        if text not in added_tokens:
            return int(gguf.TokenType.NORMAL)
        is_special = added_tokens[text]["special"]
        return int(gguf.TokenType.CONTROL if is_special else gguf.TokenType.USER_DEFINED)

    writer.add_tokenizer_model("gpt2")
    writer.add_add_bos_token(False)
    writer.add_token_list(tokens)
    writer.add_token_types([get_token_type(token) for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])


if __name__ == "__main__":
    main(*sys.argv[1:])
