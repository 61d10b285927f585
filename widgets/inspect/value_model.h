#pragma once

#include "core/base/value.h"
#include "core/stats/plane.h"
#include "widgets/jobs/job_runner.h"

#include <QAbstractTableModel>
#include <QRect>
#include <QTimer>

namespace tensorgraft {

/// The elements of a slice. It holds only the cells around those last asked for, and reads them on a worker.
class ValueModel : public QAbstractTableModel {
    Q_OBJECT

public:
    /// A view's header takes memory for every section.
    static constexpr std::int64_t longestSide = 1 << 20;

    explicit ValueModel(QObject *parent = nullptr);

    /// `tensor` is null, or has real values. Views keep their place when the slice's size stays.
    void setSlice(const TensorPtr &tensor, const Plane &plane, bool editable, const std::string &device);
    /// The cell of an element of the slice.
    QModelIndex cellOf(const Shape &element) const;
    bool isCutShort() const;

    int rowCount(const QModelIndex &parent = {}) const override;
    int columnCount(const QModelIndex &parent = {}) const override;
    QVariant data(const QModelIndex &index, int role) const override;
    QVariant headerData(int section, Qt::Orientation orientation, int role) const override;
    Qt::ItemFlags flags(const QModelIndex &index) const override;
    /// Changes nothing itself: the new value comes back in the next tensor.
    bool setData(const QModelIndex &index, const QVariant &value, int role) override;

signals:
    void edited(const tensorgraft::Shape &index, const tensorgraft::Value &value);
    /// A read failed, or what was typed cannot be stored.
    void failed(const QString &message);

private:
    void fetch();
    void announceCells();

    TensorPtr m_matrix;
    Plane m_plane;
    QSize m_size{0, 0};
    bool m_editable = false;
    std::string m_device;

    QRect m_held;
    std::vector<std::string> m_texts;
    /// What is being read, or failed to be.
    QRect m_requested;
    mutable QRect m_missed;
    mutable QTimer m_fetchSoon;
    JobRunner m_runner;
};

} // namespace tensorgraft
