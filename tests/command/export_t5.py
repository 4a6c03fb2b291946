"""Exports t5-small as it is deployed: an encoder, a decoder for the first token, and a decoder that
takes the keys and values of the tokens before. Each file holds all of its weights.

    python export_t5.py FOLDER

Beside each NAME.onnx goes NAME.npz, with its inputs and the "output" that PyTorch gives for them.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from transformers import DynamicCache, EncoderDecoderCache, T5ForConditionalGeneration

T5 = T5ForConditionalGeneration.from_pretrained("google-t5/t5-small", attn_implementation="eager")


class Part(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.t5 = T5


class Encoder(Part):
    def forward(self, tokens):
        return (self.t5.encoder(input_ids=tokens).last_hidden_state,)


class Decoder(Part):
    """Gives the logits, then each layer's keys and values, which `past` takes back."""

    def forward(self, tokens, encoded, *past):
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        for layer, (keys, values) in enumerate(zip(past[::2], past[1::2])):
            cache.self_attention_cache.update(keys, values, layer)
        result = self.t5(
            decoder_input_ids=tokens, encoder_outputs=(encoded,), past_key_values=cache
        )
        layers = cache.self_attention_cache.layers
        return result.logits, *(each for layer in layers for each in (layer.keys, layer.values))


def export(path, part, *inputs):
    names = [f"input_{i}" for i in range(len(inputs))]
    outputs = part.eval()(*inputs)
    torch.onnx.export(part, inputs, path.with_suffix(".onnx"), input_names=names, dynamo=False)
    np.savez(path, output=outputs[0], **dict(zip(names, inputs)))
    return outputs


@torch.no_grad()
def main(folder):
    prompt = torch.tensor([[13959, 1566, 12, 2968, 10, 37, 629, 19, 1627, 5, 1]])
    (encoded,) = export(folder / "encoder", Encoder(), prompt)
    logits, *past = export(folder / "decoder", Decoder(), torch.tensor([[0]]), encoded)
    export(folder / "decoder_with_past", Decoder(), logits.argmax(-1), encoded, *past)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
