#include "core/base/text.h"
#include "core/formats/deepspeed/deepspeed.h"
#include "core/formats/distributed/distributed.h"
#include "core/formats/distributed/safetensors_pieces.h"
#include "core/formats/flax/flax.h"
#include "core/formats/format.h"
#include "core/formats/gguf/gguf.h"
#include "core/formats/hdf5/hdf5_format.h"
#include "core/formats/numpy/numpy.h"
#include "core/formats/onnx/onnx.h"
#include "core/formats/open/rank_folder.h"
#include "core/formats/open/shard_index.h"
#include "core/formats/orbax/orbax.h"
#include "core/formats/pickle/plain_pickle.h"
#include "core/formats/pt2/pt2.h"
#include "core/formats/pytorch/legacy.h"
#include "core/formats/pytorch/pytorch.h"
#include "core/formats/safetensors/safetensors.h"
#include "core/formats/shapes/shapes.h"
#include "core/formats/tensorflow/tensorflow.h"
#include "core/formats/tflite/tflite.h"

namespace tensorgraft {

const std::vector<Format> &allFormats()
{
    static const std::vector<Format> formats = {
        tensorFlowFormat(),
        tfliteFormat(),
        kerasArchiveFormat(),
        pt2::archiveFormat(),
        pytorch::zipFormat(),
        numpy::npzFormat(),
        numpy::npyFormat(),
        ggufFormat(),
        hdf5Format(),
        pytorch::legacyFormat(),
        safetensorsFormat(),
        distributedFormat(),
        compressedPickleFormat(),
        plainPickleFormat(),
        shardIndexFormat(),
        shapesFormat(),
        orbaxFormat(),
        flaxFormat(),
        onnxFormat(),
        deepSpeedFormat(),
        distributed::safetensorsPiecesFormat(),
        rankFolderFormat(),
        hdf5AfterUserBlockFormat(),
    };
    return formats;
}

const Format &formatForOutput(const std::string &path)
{
    std::vector<std::string> known;
    for (const Format &format : allFormats()) {
        for (const std::string_view extension : format.extensions) {
            if (lowerCase(path).ends_with(extension))
                return format;
            known.emplace_back(extension);
        }
    }
    throw FileError(path, "its extension names no format that can be written; use " + joinText(known, ", ") +
                              ", or end it with / for a Hugging Face folder");
}

} // namespace tensorgraft
