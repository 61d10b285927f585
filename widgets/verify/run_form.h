#pragma once

#include "widgets/verify/path_button.h"
#include "widgets/verify/run_settings.h"

#include <QHash>
#include <QWidget>

class QComboBox;
class QGridLayout;
class QLineEdit;
class QSpinBox;

namespace tensorgraft {

/// The fields of the Verify view. It opens no file.
class RunForm : public QWidget {
    Q_OBJECT

public:
    explicit RunForm(QWidget *parent = nullptr);

    RunSettings settings() const;
    /// Empty, for the owner to bind.
    QComboBox *deviceBox() const { return m_device; }
    /// Whether a source is open. The first one makes the plan the student's weights, unless the user chose.
    void setHasPlan(bool hasPlan);

signals:
    void changed();

protected:
    void showEvent(QShowEvent *event) override;

private:
    using Reader = std::function<void(RunSettings &)>;
    using TextOf = std::function<QString &(RunSettings &)>;

    void addModels();
    /// Whether the folder that `model` names may run its own code, until another is named.
    QComboBox *addTrust(const QString &name, QLineEdit *model, RunSettings::ModelFields RunSettings::*fields);
    void addInputs();
    void addImages(QComboBox *kind);
    void addBuilding();
    void addRunning();
    void addTraining();

    void addHeading(const QString &text);
    /// `name` is the accessible one. Fields that are hidden are not read.
    void addRow(const QString &label, const QString &name, QWidget *field, const Reader &reader,
                QWidget *button = nullptr);
    QLineEdit *addText(const QString &label, const QString &name, const TextOf &place, const QString &hint);
    QLineEdit *addPath(const QString &label, const QString &name, const TextOf &place, const QString &hint,
                       PathKind kind = PathKind::Weights);
    QSpinBox *addCount(const QString &label, int RunSettings::*place, int least, int most, int value);
    QComboBox *addChoice(const QString &label, const QString &name, const QStringList &items,
                         const std::function<void(RunSettings &, int)> &reader);
    /// Shows the rows of those fields only while the choice is at `index`.
    void showFor(QComboBox *choice, int index, const QList<QWidget *> &fields);

    QGridLayout *m_layout;
    std::vector<std::pair<QWidget *, Reader>> m_readers;
    QHash<QWidget *, int> m_rowOf;
    QLineEdit *m_python = nullptr;
    QComboBox *m_device = nullptr;
    QComboBox *m_studentWeights = nullptr;
    bool m_userChoseWeights = false;
};

} // namespace tensorgraft
