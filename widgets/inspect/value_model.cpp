#include "widgets/inspect/value_model.h"

#include "core/stats/element_text.h"
#include "core/stats/picture.h"
#include "widgets/common/plain_text.h"
#include "widgets/plots/colours.h"

#include <QBrush>

namespace tensorgraft {
namespace {

constexpr QMargins readAhead(16, 64, 16, 64);
constexpr QSize largestRead(128, 384);

} // namespace

ValueModel::ValueModel(QObject *parent) : QAbstractTableModel(parent)
{
    m_fetchSoon.setSingleShot(true);
    connect(&m_fetchSoon, &QTimer::timeout, this, &ValueModel::fetch);
}

void ValueModel::setSlice(const TensorPtr &tensor, const Plane &plane, bool editable,
                          const std::string &device)
{
    m_runner.cancel();
    m_held = m_requested = m_missed = {};
    m_matrix = tensor ? plane.of(tensor) : nullptr;
    m_plane = plane;
    m_editable = editable;
    m_device = device;
    const auto side = [&](std::size_t axis) {
        return m_matrix ? static_cast<int>(std::min(m_matrix->shape()[axis], longestSide)) : 0;
    };
    if (const QSize size(side(1), side(0)); size != m_size) {
        beginResetModel();
        m_size = size;
        endResetModel();
    }
    announceCells();
}

QModelIndex ValueModel::cellOf(const Shape &element) const
{
    const auto along = [&](const std::optional<std::size_t> &axis) {
        return axis ? static_cast<int>(std::min(element.at(*axis), longestSide)) : 0;
    };
    return index(along(m_plane.rowAxis), along(m_plane.columnAxis));
}

bool ValueModel::isCutShort() const
{
    return m_matrix && std::ranges::max(m_matrix->shape()) > longestSide;
}

int ValueModel::rowCount(const QModelIndex &parent) const
{
    return parent.isValid() ? 0 : m_size.height();
}

int ValueModel::columnCount(const QModelIndex &parent) const
{
    return parent.isValid() ? 0 : m_size.width();
}

QVariant ValueModel::data(const QModelIndex &index, int role) const
{
    if (!index.isValid())
        return {};
    if (role == Qt::TextAlignmentRole)
        return static_cast<int>(Qt::AlignRight | Qt::AlignVCenter);
    const QPoint cell(index.column(), index.row());
    if (!m_held.contains(cell)) {
        if (role == Qt::DisplayRole && !m_requested.contains(cell)) {
            // After a jump, only the latest place counts.
            const QRect joined = m_missed.united({cell, cell});
            m_missed = joined.size().boundedTo(largestRead) == joined.size() ? joined : QRect(cell, cell);
            m_fetchSoon.start();
        }
        return {};
    }
    const std::string &text = m_texts[(cell.y() - m_held.y()) * m_held.width() + cell.x() - m_held.x()];
    const bool isNonFinite = text == "NaN" || text.ends_with("Inf");
    switch (role) {
    case Qt::DisplayRole:
    case Qt::EditRole: return QString::fromStdString(text);
    case Qt::ToolTipRole:
        return QString::fromStdString(formatShape(m_plane.indexOf(cell.y(), cell.x())) + ": " + text);
    case Qt::BackgroundRole: return isNonFinite ? QBrush(nonFiniteColour().darker(140)) : QVariant();
    case Qt::ForegroundRole: return isNonFinite ? QBrush(Qt::white) : QVariant();
    default: return {};
    }
}

QVariant ValueModel::headerData(int section, Qt::Orientation /*orientation*/, int role) const
{
    return role == Qt::DisplayRole ? QString::number(section) : QVariant();
}

Qt::ItemFlags ValueModel::flags(const QModelIndex &index) const
{
    return QAbstractTableModel::flags(index) |
           (m_editable && index.isValid() ? Qt::ItemIsEditable : Qt::NoItemFlags);
}

bool ValueModel::setData(const QModelIndex &index, const QVariant &value, int role)
{
    if (role != Qt::EditRole || !flags(index).testFlag(Qt::ItemIsEditable) || value == data(index, role))
        return false;
    try {
        emit edited(m_plane.indexOf(index.row(), index.column()),
                    parseElement(value.toString().toStdString(), m_matrix->dtype()));
        return true;
    } catch (const Error &error) {
        emit failed(displayText(error.what()));
        return false;
    }
}

void ValueModel::fetch()
{
    if (m_missed.isEmpty())
        return;
    m_requested = std::exchange(m_missed, {}).marginsAdded(readAhead).intersected({{0, 0}, m_size});
    const Region region{m_requested.y(), m_requested.x(), m_requested.height(), m_requested.width()};
    m_runner.start([part = region.of(m_matrix),
                    device = m_device](const Context &job) { return elementTexts(part, {job.stop, device}); },
                   [this](Outcome<std::vector<std::string>> outcome) {
                       if (!outcome.value) {
                           emit failed(displayText(outcome.error.toStdString()));
                           return;
                       }
                       m_held = m_requested;
                       m_texts = std::move(*outcome.value);
                       announceCells();
                   });
}

void ValueModel::announceCells()
{
    if (!m_size.isEmpty())
        emit dataChanged(index(0, 0), index(m_size.height() - 1, m_size.width() - 1));
}

} // namespace tensorgraft
