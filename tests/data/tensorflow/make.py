"""Has TensorFlow write tiny checkpoints and TFLite models, and beside each what TensorFlow reads from it.

    KERAS_BACKEND=tensorflow python make.py FOLDER

The weights are random. The files beside this script were made with TensorFlow 2.22.
"""

import os
import shutil
import struct
import sys
from pathlib import Path

import flatbuffers
import keras
import numpy as np
import tensorflow as tf
from flax.serialization import msgpack_serialize
from tensorflow.lite.python import schema_py_generated as schema

RANDOM = np.random.default_rng(0)
SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


def normal(*shape):
    return RANDOM.standard_normal(shape).astype("float32")


def expect(name, arrays):
    Path(f"expected/{name}.msgpack").write_bytes(msgpack_serialize(arrays))


def expect_checkpoint(name, prefix):
    reader = tf.train.load_checkpoint(prefix)
    keys = [key for key, dtype in reader.get_variable_to_dtype_map().items() if dtype != tf.string]
    expect(name, {key.removesuffix(SUFFIX): np.asarray(reader.get_tensor(key)) for key in keys})


class Dense(tf.Module):
    def __init__(self, inputs, outputs):
        self.kernel = tf.Variable(normal(inputs, outputs), name="dense/kernel")
        self.bias = tf.Variable(normal(outputs), name="dense/bias")


class Net(tf.Module):
    def __init__(self):
        self.stem = Dense(3, 4)
        self.blocks = [Dense(4, 4), Dense(4, 2)]

    @tf.function(input_signature=[tf.TensorSpec([1, 3])])
    def __call__(self, x):
        for layer in [self.stem, *self.blocks]:
            x = x @ layer.kernel + layer.bias
        return x


def named():
    """As TensorFlow 1 saves: by names, with Adam's slots, and with variables in slices."""
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        kernel = v1.get_variable("encoder/dense/kernel", initializer=normal(3, 4))
        v1.get_variable("encoder/dense/bias", initializer=normal(4))
        v1.get_variable("rows", [130, 2], partitioner=v1.fixed_size_partitioner(3))
        v1.get_variable("columns", [2, 7], partitioner=v1.fixed_size_partitioner(2, axis=1))
        v1.train.AdamOptimizer().minimize(
            tf.reduce_sum(kernel), v1.train.get_or_create_global_step(), var_list=[kernel]
        )
        session.run(v1.global_variables_initializer())
        expect_checkpoint("named", v1.train.Saver().save(session, "named/model.ckpt", write_meta_graph=False))


def objects():
    floats = ["float16", "bfloat16", "float64", "complex64", "complex128", "bool"]
    names = floats + [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
    kinds = {name: tf.Variable(tf.cast(np.abs(normal(2, 3)) * 50, name)) for name in names}
    kinds |= {"empty": tf.Variable(normal(0, 3)), "text": tf.Variable("imagenet")}
    checkpoint = tf.train.Checkpoint(model=Net(), kinds=kinds)
    expect_checkpoint("objects", checkpoint.write("objects/ckpt"))


def training():
    model, optimizer = Dense(3, 2), tf.compat.v1.train.AdamOptimizer()
    optimizer.apply_gradients([(tf.ones((3, 2)), model.kernel)])
    expect_checkpoint("training", tf.train.Checkpoint(model=model, optimizer=optimizer).save("training/ckpt"))


def keras_training():
    """The shortest paths to the trainable weights lead through the optimizer."""
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2), keras.layers.BatchNormalization()])
    model.set_weights([normal(*weight.shape) for weight in model.weights])
    optimizer = keras.optimizers.Adam()
    optimizer.build(model.trainable_variables)
    tf.train.Checkpoint(model=model, optimizer=optimizer).save("keras/ckpt")
    expect("keras", {weight.name: weight.numpy() for weight in model.weights})


def snappy():
    """Only early releases compressed an index. This one is repacked, and TensorFlow must read it."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def block(content):
        packed = varint(len(content)) + b"\xf4" + struct.pack("<H", len(content) - 1) + content + b"\1"
        crc = 0xFFFFFFFF
        for byte in packed:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
        crc ^= 0xFFFFFFFF
        return packed + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    shutil.copytree("named", "snappy", dirs_exist_ok=True)
    path = Path("snappy/model.ckpt.index")
    table = path.read_bytes()
    # The one block of entries ends where the footer says that the metadata starts.
    entries = block(table[: (table[-48] & 127 | table[-47] << 7) - 5])
    handle = b"\0" + varint(len(entries) - 5)
    index = block(bytes([0, 1, len(handle)]) + b"\xff" + handle + struct.pack("<II", 0, 1))
    footer = (varint(len(entries)) + varint(len(index) - 5)) * 2
    path.write_bytes(entries + index + footer.ljust(40, b"\0") + table[-8:])
    expect_checkpoint("snappy", "snappy/model.ckpt")


def sharded():
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=700)
    checkpoint = tf.train.Checkpoint(model=Dense(20, 16))
    options = tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    expect_checkpoint("sharded", checkpoint.write("sharded/ckpt", options))


def long():
    tf.raw_ops.SaveV2(
        prefix="long/ckpt", tensor_names=["steps"], shape_and_slices=[""], tensors=[tf.range(3_000_001)]
    )
    Path("long/ckpt.data-00000-of-00001").unlink()


def saved_model():
    """With the variables in a list, as Keras exports them."""
    root, layer = tf.__internal__.tracking.AutoTrackable(), Dense(3, 2)
    root.variables = [layer.kernel, layer.bias]
    setattr(root, "a.b/c", tf.Variable(normal(2)))
    tf.saved_model.save(root, "saved_model")
    expect_checkpoint("saved_model", "saved_model/variables/variables")


def expect_lite(name):
    """The interpreter's constants, with the arithmetic of the quantisation specification."""
    interpreter = tf.lite.Interpreter(name, experimental_preserve_all_tensors=True)
    model = schema.ModelT.InitFromPackedBuf(Path(name).read_bytes())
    arrays = {}
    for details in interpreter.get_tensor_details():
        tensor = model.subgraphs[0].tensors[details["index"]]
        if model.buffers[tensor.buffer].data is None:
            continue
        array = interpreter.get_tensor(details["index"])
        scales, zeros, axis = (
            details["quantization_parameters"][x] for x in ("scales", "zero_points", "quantized_dimension")
        )
        if len(scales):
            shape = [-1 if i == axis else 1 for i in range(array.ndim)]
            array = (array.astype("int64") - zeros.reshape(shape)).astype("float32") * scales.reshape(shape)
        arrays[details["name"]] = array
    expect(name, arrays)


def converted(name, optimizations=(), prunes=False, types=(), calibrates=False):
    kernel, filters, bias = normal(12, 8), normal(1, 1, 2, 3), normal(8)
    if prunes:
        kernel = normal(32, 12).T.copy()
        kernel *= np.repeat(RANDOM.random((3, 32)) < 0.2, 4, axis=0)
        kernel, bias = kernel + 0.0, normal(32)

    @tf.function(input_signature=[tf.TensorSpec([1, 2, 2, 2])])
    def model(x):
        return tf.reshape(tf.nn.conv2d(x, filters, 1, "SAME"), [1, 12]) @ kernel + bias

    converter = tf.lite.TFLiteConverter.from_concrete_functions([model.get_concrete_function()], tf.Module())
    converter.optimizations = list(optimizations)
    converter.target_spec.supported_types = list(types)
    if calibrates:
        converter.representative_dataset = lambda: ([normal(1, 2, 2, 2)] for _ in range(4))
    Path(name).write_bytes(converter.convert())
    return kernel.T


def tensor_of(name, kind, shape, buffer, scales=None, zeros=None, axis=0):
    tensor = schema.TensorT()
    tensor.name, tensor.type, tensor.shape, tensor.buffer = name, kind, shape, buffer
    if scales is not None:
        tensor.quantization = quantization = schema.QuantizationParametersT()
        quantization.scale, quantization.zeroPoint, quantization.quantizedDimension = scales, zeros, axis
    return tensor


def built():
    """What the converter does not make of so small a model. The interpreter's own ops give the values."""
    kinds, ops = schema.TensorType, schema.BuiltinOperator
    model, graph = schema.ModelT(), schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators, graph.inputs, graph.outputs = [], [], [], []
    for op in (ops.DEQUANTIZE, ops.DENSIFY):
        model.operatorCodes.append(code := schema.OperatorCodeT())
        code.builtinCode, code.deprecatedBuiltinCode, code.version = op, op, 1

    def add(name, kind, shape, data, op=0, **quantization):
        model.buffers.append(buffer := schema.BufferT())
        buffer.data = np.frombuffer(data, "uint8")
        at = len(graph.tensors)
        graph.tensors.append(tensor_of(name, kind, shape, len(model.buffers) - 1, **quantization))
        graph.tensors.append(tensor_of(name + " as float", kinds.FLOAT32, shape, 0))
        graph.operators.append(operator := schema.OperatorT())
        operator.opcodeIndex, operator.inputs, operator.outputs = op, [at], [at + 1]
        graph.outputs.append(at + 1)
        return graph.tensors[at]

    def dimension(size=0, segments=None, indices=None):
        made = schema.DimensionMetadataT()
        made.denseSize = size
        if segments:
            made.format = schema.DimensionType.SPARSE_CSR
            made.arraySegmentsType, made.arraySegments = 1, schema.Int32VectorT()
            made.arrayIndicesType, made.arrayIndices = 3, schema.Uint8VectorT()
            made.arraySegments.values, made.arrayIndices.values = segments, indices
        return made

    add("uint8", kinds.UINT8, [2, 3], RANDOM.bytes(6), scales=[0.3], zeros=[131])
    add("int16", kinds.INT16, [5], RANDOM.bytes(10), scales=[0.01], zeros=[0])
    add("middle", kinds.INT8, [2, 3, 2], RANDOM.bytes(12), scales=[0.1, 0.7, 3], zeros=[1, -2, 3], axis=1)
    add("int4", kinds.INT4, [3, 3], RANDOM.bytes(5), scales=[0.1, 0.7, 3], zeros=[0, 0, 0])
    add("int2", kinds.INT2, [2, 5], RANDOM.bytes(3), scales=[0.3], zeros=[0])
    sparsity = add("rows", kinds.FLOAT32, [3, 4], normal(3).tobytes(), 1).sparsity = (
        schema.SparsityParametersT()
    )
    sparsity.traversalOrder, sparsity.blockMap = [0, 1], []
    sparsity.dimMetadata = [dimension(3), dimension(0, [0, 2, 2, 3], [0, 3, 1])]
    sparsity = add("blocks", kinds.FLOAT32, [4, 6], normal(12).tobytes(), 1).sparsity = (
        schema.SparsityParametersT()
    )
    sparsity.traversalOrder, sparsity.blockMap = [0, 1, 2, 3], [0, 1]
    sparsity.dimMetadata = [dimension(2), dimension(0, [0, 2, 3], [0, 2, 1]), dimension(2), dimension(2)]

    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path("built.tflite").write_bytes(builder.Output())
    save_changed("outside.tflite", moved_outside)
    save_changed("undecodable.tflite", made_undecodable)
    resolver = tf.lite.experimental.OpResolverType.BUILTIN_REF
    for name in ("built.tflite", "outside.tflite"):
        interpreter = tf.lite.Interpreter(name, experimental_op_resolver_type=resolver)
        interpreter.allocate_tensors()
        interpreter.invoke()
        expect(name, {graph.tensors[i - 1].name: interpreter.get_tensor(i) for i in graph.outputs})


def save_changed(name, change):
    model = schema.ModelT.InitFromPackedBuf(Path("built.tflite").read_bytes())
    tail = change(model, model.subgraphs[0])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(name).write_bytes(bytes(builder.Output()).ljust(2048 if tail else 0, b"\0") + (tail or b""))


def moved_outside(model, graph):
    """As the converter lays out a model past 2 GB."""
    tail = b""
    for buffer in model.buffers[1:]:
        data, buffer.data = bytes(buffer.data), None
        buffer.offset, buffer.size = 2048 + len(tail), len(data)
        tail += data.ljust(64, b"\0")
    return tail


def made_undecodable(model, graph):
    graph.tensors = [
        tensor_of(name, schema.TensorType.UINT8, [2, 3], 1, [], [])
        for name in ("blocks", "range", "shuffled")
    ]
    blocks, unscaled, _ = (tensor.quantization for tensor in graph.tensors)
    blocks.detailsType = schema.QuantizationDetails.BlockwiseQuantization
    blocks.details = schema.BlockwiseQuantizationT()
    unscaled.min, unscaled.max = [-1], [1]
    dense, custom = graph.operators = graph.operators[:2]
    dense.inputs, dense.builtinOptionsType = [0, 2], schema.BuiltinOptions.FullyConnectedOptions
    dense.builtinOptions = schema.FullyConnectedOptionsT()
    dense.builtinOptions.weightsFormat = schema.FullyConnectedOptionsWeightsFormat.SHUFFLED4x16INT8
    custom.largeCustomOptionsSize, model.operatorCodes[0].customCode = 5000, "compiled"


def main():
    Path("expected").mkdir(exist_ok=True)
    for make in (named, snappy, objects, training, keras_training, sharded, long, saved_model, built):
        make()
    for unread in (*Path().glob("*/checkpoint"), Path("saved_model/fingerprint.pb")):
        unread.unlink()
    quantises = [tf.lite.Optimize.DEFAULT]
    for name, options in {
        "float.tflite": {},
        "half.tflite": {"optimizations": quantises, "types": [tf.float16]},
        "int8.tflite": {"optimizations": quantises, "calibrates": True},
    }.items():
        converted(name, **options)
        expect_lite(name)
    # Its sparse kernel goes straight into FULLY_CONNECTED, so the interpreter never shows it dense.
    kernel = converted("pruned.tflite", [tf.lite.Optimize.EXPERIMENTAL_SPARSITY], prunes=True)
    expect("pruned.tflite", {"kernel": kernel.copy()})


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main()
