#pragma once

#include "widgets/inspect/inspected_tensors.h"

#include <QWidget>

class QHBoxLayout;
class QSpinBox;

namespace tensorgraft {

/// One of the tensors on show. A complex one has become real, with a last axis of two.
struct ShownTensor : InspectedTensor {
    /// "Source", "Converted" or "Target".
    QString role;
    bool editable = false;
    /// A target is often freshly initialised, so it gets a colour scale of its own.
    bool isTarget = false;
};

struct ShownTensors {
    /// Those that have values; or, when none has, all that there are.
    std::vector<ShownTensor> tensors;
    /// The one whose axes the controls name.
    TensorPtr lead;
    std::string device;
    /// Stays the same while only the values or the sizes change.
    QString subject;
};

/// One tab of the inspector.
class InspectorPage : public QWidget {
    Q_OBJECT

public:
    InspectorPage();

    virtual QString name() const = 0;
    virtual bool suits(const ShownTensors & /*shown*/) const { return true; }
    /// Goes beside the tabs, where the inspector takes it over.
    QWidget *controls() const { return m_controls; }

    /// Only the page that is in sight has tensors.
    void display(ShownTensors shown);

protected:
    const ShownTensors &shown() const { return m_shown; }
    /// Shows shown() as the controls say.
    virtual void refresh() = 0;

    void setContent(QWidget *content);
    /// The control is named by its label, which may be empty.
    void addControl(const QString &label, QWidget *control);
    /// It refreshes the page. With a text for it, -1 is its lowest value and its first.
    QSpinBox *addSpinBox(const QString &label, const QString &minusOneText = {});
    void setControlVisible(QWidget *control, bool visible);

private:
    ShownTensors m_shown;
    QWidget *m_controls;
    QHBoxLayout *m_controlsLayout;
};

} // namespace tensorgraft
