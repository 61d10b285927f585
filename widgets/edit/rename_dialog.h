#pragma once

#include "core/edit/tensor_edits.h"
#include "widgets/document/mapped_plan.h"
#include "widgets/jobs/job_runner.h"

#include <QDialog>

class QCheckBox;
class QDialogButtonBox;
class QLineEdit;

namespace tensorgraft {

class MessageBar;
class RowList;

/// Replaces text in many keys of the output, and shows each new key first.
class RenameDialog : public QDialog {
public:
    RenameDialog(MappedPlanPtr mapping, std::vector<std::string> keys, QWidget *parent);

    /// Those of the preview.
    const std::vector<TensorChange> &changes() const { return *m_changes; }

private:
    void preview();

    MappedPlanPtr m_mapping;
    std::shared_ptr<const std::vector<std::string>> m_keys;
    std::shared_ptr<const std::vector<TensorChange>> m_changes;
    QLineEdit *m_find;
    QLineEdit *m_replacement;
    QCheckBox *m_isPattern;
    RowList *m_list;
    MessageBar *m_status;
    QDialogButtonBox *m_buttons;
    JobRunner m_previews;
};

} // namespace tensorgraft
