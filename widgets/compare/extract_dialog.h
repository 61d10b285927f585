#pragma once

#include "core/jobs/lora_extract.h"
#include "widgets/jobs/job_runner.h"

#include <QDialog>

class QLineEdit;
class QPushButton;
class QSpinBox;

namespace tensorgraft {

class MessageBar;
class ProgressMeter;

/// Runs `lora extract`, and says how well the adapter holds the change. Closing it cancels, and deletes it.
class ExtractDialog : public QDialog {
public:
    /// The request has its models, and a rank to start with.
    ExtractDialog(jobs::LoraExtractRequest request, std::string device, QWidget *parent);

private:
    void start(bool replaces);
    void report(const jobs::LoraExtractResult &result);

    jobs::LoraExtractRequest m_request;
    std::string m_device;
    QSpinBox *m_rank;
    QLineEdit *m_folder;
    ProgressMeter *m_progress;
    MessageBar *m_status;
    QPushButton *m_start = nullptr;
    JobRunner m_runner;
};

} // namespace tensorgraft
