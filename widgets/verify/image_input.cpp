#include "widgets/verify/image_input.h"

#include "core/base/text.h"
#include "core/ops/generated.h"

#include <QDir>
#include <QImageReader>

namespace tensorgraft {
namespace {

QStringList imagesIn(const QString &path)
{
    if (!QFileInfo(path).isDir())
        return {path};
    QStringList patterns;
    for (const QByteArray &format : QImageReader::supportedImageFormats())
        patterns << "*." + format;
    QStringList names = QDir(path).entryList(patterns, QDir::Files);
    if (names.isEmpty())
        throw FileError(path.toStdString(), "there are no images in it");
    std::ranges::sort(names, naturalLess, &QString::toStdString);
    for (QString &name : names)
        name = QDir(path).filePath(name);
    return names;
}

QImage resizedImage(const QString &path, const ImagePreparation &how)
{
    QImageReader reader(path);
    reader.setAutoTransform(true);
    QImage image = reader.read();
    if (image.isNull())
        throw FileError(path.toStdString(), reader.errorString().toLower().toStdString());
    if (how.crops) {
        const QSize part = how.size.scaled(image.size(), Qt::KeepAspectRatio).expandedTo({1, 1});
        image = image.copy(
            {QPoint((image.width() - part.width()) / 2, (image.height() - part.height()) / 2), part});
    }
    image = image.convertToFormat(QImage::Format_RGB888)
                .scaled(how.size, Qt::IgnoreAspectRatio, Qt::SmoothTransformation)
                .convertToFormat(QImage::Format_RGB888);
    if (image.isNull())
        throw std::bad_alloc();
    return image;
}

} // namespace

TensorPtr imageBatch(const QStringList &paths, const ImagePreparation &how, const Context &context)
{
    QList<QImage> images;
    for (const QString &path : paths) {
        for (const QString &file : imagesIn(path)) {
            context.throwIfStopped();
            images << resizedImage(file, how);
        }
    }
    const std::int64_t width = how.size.width();
    const std::int64_t area = width * how.size.height();
    const auto make = [=](std::int64_t first, std::int64_t count, std::byte *out, const Context &) {
        for (std::int64_t at = first; at < first + count; ++at) {
            const std::int64_t channel = at / area % 3;
            const uchar *row = images[at / area / 3].constScanLine(static_cast<int>(at % area / width));
            reinterpret_cast<float *>(out)[at - first] =
                (static_cast<float>(row[at % width * 3 + channel]) / 255 - how.mean[channel]) /
                how.deviation[channel];
        }
    };
    return generatedTensor(DType::Float32, {images.size(), 3, how.size.height(), width}, {}, make);
}

} // namespace tensorgraft
