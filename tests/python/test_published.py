"""Published folders, converted with nothing but --dtype, load whole and compute what their originals do."""

import shutil

import diffusers
import pytest
import sentence_transformers
import timm
import torch
import transformers
from support import convert, files_in

pytestmark = pytest.mark.published

TEXT = "Tensorgraft moves 1,024 weights; naïve scripts don't."
DUPLICATES = [
    "pytorch_model.bin",
    "*.h5",
    "*.msgpack",
    "*.ot",
    "*.tflite",
    "onnx/*",
    "openvino/*",
    "coreml/*",
]
# The published wav2vec2 lacks the first, which only training uses, and DETR has the second to spare.
KNOWN_GAPS = ("masked_spec_embed", "num_batches_tracked")


@pytest.fixture
def converted(tmp_path, one_thread):
    """Gives a model's folder and its conversion."""
    from huggingface_hub import errors, snapshot_download

    def download_and_convert(name, dtype):
        try:
            source = snapshot_download(name, ignore_patterns=DUPLICATES)
        except (OSError, errors.HfHubHTTPError) as error:
            pytest.skip(f"cannot download {name}: {type(error).__name__}")
        said = convert(source, f"{tmp_path}/out/", "--dtype", str(dtype).removeprefix("torch."))
        assert said["warnings"] == []
        assert files_in(tmp_path / "out") == [name for name in files_in(source) if not name.startswith(".")]
        return source, str(tmp_path / "out")

    with torch.no_grad():
        yield download_and_convert
    shutil.rmtree(tmp_path)


def rounded(model, dtype):
    """To the dtype and back: a CPU computes few operations in it, and those slowly."""
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor.copy_(tensor.to(dtype))
    return model


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def tokens(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")


def chat(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template([{"role": "user", "content": TEXT}], return_tensors="pt")


def translation(folder):
    return {**tokens(folder), "decoder_input_ids": torch.tensor([[0, 5]])}


def sound(folder):
    wave = torch.sin(torch.arange(8000) / 7).numpy()
    return transformers.AutoProcessor.from_pretrained(folder)(
        audio=wave, sampling_rate=16000, return_tensors="pt"
    )


def transcription(folder):
    return {**sound(folder), "decoder_input_ids": tokens(folder)["input_ids"]}


def picture(folder):
    image = torch.randint(256, (3, 64, 64), dtype=torch.uint8, generator=torch.manual_seed(0))
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    return processor(image, size={"height": 224, "width": 224}, return_tensors="pt")


@pytest.mark.parametrize(
    ("name", "kind", "inputs", "dtype"),
    [
        ("distilbert/distilbert-base-uncased", "MaskedLM", tokens, torch.float16),
        ("cross-encoder/nli-deberta-v3-xsmall", "SequenceClassification", tokens, torch.bfloat16),
        ("distilbert/distilgpt2", "CausalLM", tokens, torch.bfloat16),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "CausalLM", chat, torch.float16),
        ("google-t5/t5-small", "Seq2SeqLM", translation, torch.bfloat16),
        ("openai/whisper-tiny", "SpeechSeq2Seq", transcription, torch.bfloat16),
        ("facebook/wav2vec2-base-960h", "CTC", sound, torch.bfloat16),
        ("google/vit-base-patch16-224", "ImageClassification", picture, torch.float16),
        ("facebook/detr-resnet-50", "ObjectDetection", picture, torch.bfloat16),
    ],
)
def test_transformers(converted, name, kind, inputs, dtype):
    source, output = converted(name, dtype)
    load = getattr(transformers, f"AutoModelFor{kind}").from_pretrained
    (original, before), (model, after) = (
        load(folder, dtype=torch.float32, output_loading_info=True) for folder in (source, output)
    )
    assert after == before
    assert all(key.endswith(KNOWN_GAPS) for key in after["missing_keys"] | after["unexpected_keys"])
    assert_equal(dict(inputs(output)), dict(inputs(source)))
    assert_equal(model(**inputs(output)).logits, rounded(original, dtype)(**inputs(source)).logits)


@pytest.mark.parametrize("name", ["all-MiniLM-L6-v2", "distiluse-base-multilingual-cased-v2"])
def test_sentence_transformers(converted, name):
    original, model = (
        sentence_transformers.SentenceTransformer(folder, device="cpu", model_kwargs={"dtype": torch.float32})
        for folder in converted(f"sentence-transformers/{name}", torch.float16)
    )
    assert_equal(model.state_dict(), rounded(original, torch.float16).state_dict())
    assert_equal(model.encode([TEXT]), original.encode([TEXT]))


def test_timm(converted):
    original, model = (
        timm.create_model(f"local-dir:{folder}", pretrained=True).eval()
        for folder in converted("timm/resnet18.a1_in1k", torch.bfloat16)
    )
    image = torch.randn(1, 3, 64, 64)
    assert_equal(model(image), rounded(original, torch.bfloat16)(image))


def test_diffusers(converted):
    original, pipeline = map(
        diffusers.DiffusionPipeline.from_pretrained, converted("google/ddpm-cifar10-32", torch.float16)
    )
    assert_equal(pipeline.unet.state_dict(), rounded(original.unet, torch.float16).state_dict())
    settings = {"num_inference_steps": 2, "output_type": "np"}
    assert_equal(*(one(generator=torch.manual_seed(0), **settings).images for one in (pipeline, original)))
